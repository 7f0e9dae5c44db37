// Applying a worker's result after its check, or together with others.
import type { ChildView } from "../../contract/views.ts";
import { applyForUser } from "../../pi/commands/results.ts";
import { titleLine } from "../shared/frame.ts";
import { statusText } from "../shared/states.ts";
import { ListPage, type Row } from "./list-page.ts";
import type { Page, PageContext } from "./pages.ts";

/** A result can be applied after its worktree was removed, too. */
const canApply = ({ work, activity }: ChildView): boolean => work === "unapplied" && activity.state === "ended";

function applyRow(
  { pages, crew }: PageContext,
  label: string,
  names: string[],
  verify: boolean,
  done?: () => void,
): Row {
  const apply = async () => {
    const answer = await applyForUser(crew, names, { verify });
    if (answer.ok) done?.();
    return answer;
  };
  const about = verify
    ? "First runs the check on a copy of your files with the work merged in. If it fails, nothing is written."
    : "All land or none does, and each can be undone on its own.";
  return {
    label,
    about,
    action: { verb: "apply", run: () => pages.act(verify ? "Verifying..." : "Applying...", apply) },
  };
}

function verifyRows(context: PageContext, names: string[], done?: () => void): Row[] {
  const hasCheck = context.crew.children().some(({ name, latest }) => names.includes(name) && latest?.artifacts?.check);
  return hasCheck ? [applyRow(context, "Verify, then apply", names, true, done)] : [];
}

/** The further ways to apply that make sense for this worker now. */
export function groupRows(context: PageContext, name: string): Row[] {
  const unapplied = context.crew.children().filter(canApply);
  if (!unapplied.some((child) => child.name === name)) return [];
  const together: Row = {
    label: "Apply with others",
    about: "Several results land as one, or none does.",
    action: { verb: "choose", run: () => context.pages.push(groupPage(context, name)) },
  };
  return [...verifyRows(context, [name]), ...(unapplied.length > 1 ? [together] : [])];
}

function groupPage(context: PageContext, first: string): Page {
  const { pages, crew } = context;
  const chosen = new Set([first]);
  const choice = (child: ChildView): Row => {
    const toggle = () => void (chosen.delete(child.name) || chosen.add(child.name));
    const value = statusText(pages.theme, child);
    return {
      label: child.name,
      value,
      checked: chosen.has(child.name),
      toggle,
      action: { verb: "choose", run: toggle },
    };
  };
  return new ListPage(pages, {
    header: () => [titleLine(pages.theme, `Apply in this order: ${[...chosen].join(", ")}`)],
    sections() {
      const others = crew
        .children()
        .filter((child) => child.name !== first && (canApply(child) || chosen.has(child.name)));
      const [names, done] = [[...chosen], () => pages.back()];
      return [
        { id: "workers", rows: others.map(choice) },
        {
          id: "actions",
          rows: [applyRow(context, "Apply them", names, false, done), ...verifyRows(context, names, done)],
        },
      ];
    },
  });
}
