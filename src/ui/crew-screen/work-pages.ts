// What can be done with a worker's result and its worktree.

import type { ChildView } from "../../contract/views.ts";
import type { Kept } from "../../engine/startup.ts";
import { removeOne } from "../../pi/commands/remove.ts";
import { applyForUser, branchForUser, readDiff, refreshForUser, undoForUser } from "../../pi/commands/results.ts";
import { type Refused, removalText } from "../../text/removal.ts";
import { DiffScreen } from "../diff/diff-screen.ts";
import { titleLine } from "../shared/frame.ts";
import { clip, homeRelative, wrap } from "../shared/layout.ts";
import { statusText } from "../shared/states.ts";
import { groupRows } from "./group-page.ts";
import { ListPage, type Row } from "./list-page.ts";
import type { Page, PageContext } from "./pages.ts";
import { rewindRow } from "./steps-page.ts";
import { decisionPage } from "./text-pages.ts";

/** How a worker stands now. `status` is already escaped and coloured. */
type Standing = Pick<ChildView, "work" | "worktreePath"> & { status: string };

function ownStanding({ crew, pages }: PageContext, name: string): Standing {
  const child = crew.children().find((each) => each.name === name);
  return { ...child, status: child ? statusText(pages.theme, child) : "" };
}

/** `name` is a child of this session, or `<session id>/<name>` with a `current` that describes it. */
export function workerPage(context: PageContext, name: string, current = () => ownStanding(context, name)): Page {
  const { pages, crew } = context;
  const { theme } = pages;
  const ownName = name.replace(/.*\//, "");
  const applySome = (paths: string[]) => {
    pages.back();
    void pages.act("Applying...", () => applyForUser(crew, name, { paths }));
  };
  const showDiff = () =>
    pages.act("Reading...", async () => {
      pages.push(new DiffScreen(pages.theme, await readDiff(crew, name), () => pages.back(), applySome));
      return undefined;
    });
  const diff: Row = {
    label: "Show the diff",
    about: "Everything that the latest result changes. In its list of files you can choose some to apply.",
    action: { verb: "show", run: showDiff },
  };
  const apply: Row = {
    label: "Apply",
    about: "Merges the latest result into your files. On a conflict nothing is written.",
    action: { verb: "apply", run: () => pages.act("Applying...", () => applyForUser(crew, name)) },
  };
  const branch: Row = {
    label: "Make a branch",
    about: `Commits the latest result on HEAD as the branch ${ownName}, without your uncommitted work.`,
    action: { verb: "branch", run: () => pages.act("Committing...", () => branchForUser(crew, name)) },
  };
  const undo: Row = {
    label: "Undo the last apply",
    about: "Takes it back out of your files, and keeps the edits that you made since.",
    action: { verb: "undo", run: () => pages.act("Undoing...", () => undoForUser(crew, name)) },
  };
  const refresh: Row = {
    label: "Refresh",
    about: "Moves the worktree onto your files as they are now, if nothing conflicts. No model runs.",
    action: { verb: "refresh", run: () => pages.act("Refreshing...", () => refreshForUser(crew, name)) },
  };
  const remove: Row = {
    label: "Remove the worktree",
    about: "Only if it holds nothing that the latest result lacks. The patch stays.",
    action: { verb: "remove", question: `Remove the worktree of ${name}?`, run: () => removeWorktree(context, name) },
  };
  return new ListPage(pages, {
    header(width, height) {
      const { status, worktreePath } = current();
      const path = worktreePath ? wrap(theme.fg("muted", homeRelative(worktreePath)), width) : [];
      return [clip(`${titleLine(theme, ownName)}  ${status}`, width), ...path.slice(0, height / 3)];
    },
    sections() {
      const { work, worktreePath } = current();
      return [
        {
          rows: [
            ...(work ? [diff, apply, ...groupRows(context, name), undo, branch] : []),
            ...(worktreePath ? [...(name === ownName ? [refresh, rewindRow(pages, crew, name)] : []), remove] : []),
          ],
        },
      ];
    },
  });
}

function removeWorktree(context: PageContext, address: string, salvage = false): Promise<void> {
  const { pages, crew } = context;
  return pages.act(salvage ? "Salvaging..." : "Removing...", async (options) => {
    const removal = await removeOne(crew, address, { ...options, salvage });
    const removed = removal.outcome === "removed";
    if (removed) pages.home();
    if (removed || salvage || pages.signal.aborted) return { text: removalText(address, removal), ok: removed };
    pages.push(keptPage(context, address, removal));
    return undefined;
  });
}

function keptPage(context: PageContext, address: string, kept: Kept | Refused): Page {
  const salvage = {
    verb: "salvage and remove",
    question: "Save what would be lost under refs/pi-crews-salvage/, then remove the worktree?",
    run: () => removeWorktree(context, address, true),
  };
  const title = `${address} is kept`;
  if (kept.outcome === "refused") return decisionPage(context.pages, title, kept.failure.message);
  // The first line repeats the title, with a long path.
  const [, ...reasons] = removalText(address, kept).split("\n");
  return decisionPage(context.pages, title, ["Removing it could lose work:", ...reasons].join("\n"), salvage);
}
