// What a result changes, and why it cannot be applied. Results and applies say these in the same words.
import type { Barrier, ChangeSummary, FileChange, Paths } from "../engine/startup.ts";
import { boundedList, shortCommit } from "./cut.ts";
import { joinPaths, listLine, SHORT_LIST_BYTES, shownPath } from "./lists.ts";
import { commandText, type Reader } from "./reader.ts";
import { printableLine } from "./terminal.ts";

export const TAKES_BACK = "It takes back the user's uncommitted work in";

const LABELS = { added: "Added", changed: "Changed", deleted: "Deleted" } as const;

function fileText({ path, added, removed }: FileChange): string {
  const counts = [added ? `+${added}` : [], removed ? `-${removed}` : []].flat().join(" ");
  return shownPath(path) + (counts && ` (${counts})`);
}

/** One line for each kind of change, or just the paths where they were not counted. */
export function changeLines(changed: Paths, summary: ChangeSummary | undefined): string[] {
  if (!summary) return listLine("Changed", changed);
  return Object.entries(LABELS).flatMap(([kind, label]) => {
    const { files, omitted } = summary[kind as keyof ChangeSummary];
    return files.length > 0 ? `${label}: ${boundedList(files.map(fileText), SHORT_LIST_BYTES, ", ", omitted)}` : [];
  });
}

type BarrierContext = { address: string; reader: Reader; canRefresh: boolean };

function placeText({ branch, head }: { branch?: string; head?: string }): string {
  if (branch) return `branch ${printableLine(branch)}`;
  return head ? `commit ${shortCommit(head)}` : "an earlier commit";
}

/** How this reader gets `what` done in the worktree. */
function inWorktreeText(what: string, { address, reader, canRefresh }: BarrierContext): string {
  if (reader === "shell") {
    return canRefresh
      ? `In its worktree, ${what}, then apply again.`
      : "Make the change by hand from its patch, or go on in the Pi that has its session open, if one does.";
  }
  if (!canRefresh) return `Reopen its session and have ${address} ${what}, or make the change by hand from its patch.`;
  return reader === "model"
    ? `Have ${address} ${what} (send_agent), then apply again.`
    : `Ask the main agent to have ${address} ${what}, then apply again.`;
}

/** The cause, as a clause, and then the way out. */
export function barrierText(barrier: Barrier, context: BarrierContext): string {
  const { address, reader, canRefresh } = context;
  const have = (what: string): string => inWorktreeText(what, context);
  const refresh = {
    model: "call send_agent with refresh: true",
    user: `ask the main agent to refresh ${address}`,
    shell: `run pi-crews refresh ${address}`,
  }[reader];
  const here = `To apply it here all the same, ${reader === "model" ? "the user runs" : "run"} ${commandText(reader, `apply ${address} --here`)}`;
  const moveIt = canRefresh ? `, or ${refresh}` : "";
  switch (barrier.kind) {
    case "worktree-operation": {
      const end = barrier.operation === "bisect" ? "run git bisect reset" : `finish or abort that ${barrier.operation}`;
      return `${address} stopped in the middle of a git ${barrier.operation}, so its files are no finished work. ${have(end)}`;
    }
    case "worktree-unmerged":
      return `${address} left unmerged paths (${joinPaths(barrier.paths)}). ${have("resolve them and git add them")}`;
    case "off-base": {
      const aim = reader === "shell" ? "resolve that in its worktree" : "have it resolve that";
      const next = canRefresh ? `To ${aim}, ${refresh}, then apply again.` : have("refreshed");
      return `${address} moved to another commit, and its changes there do not merge onto its base (${joinPaths(barrier.paths)}). ${next}`;
    }
    case "markers-left":
      return `the result still holds conflict markers from a refresh (${joinPaths(barrier.paths)}). ${have("resolve them")}`;
    case "unmerged-paths":
      return `the checkout has unmerged paths (${joinPaths(barrier.paths)}). Resolve them and git add them, or abort the merge, then apply again.`;
    case "other-branch":
      return `${address} began on ${placeText(barrier.began)}, and the checkout is on ${placeText(barrier.now)}, which lacks that commit. Switch back${moveIt}, then apply again. ${here}`;
    case "checkout-operation":
      return `${address} began on ${placeText(barrier.began)}, and the checkout has since stopped in a git ${barrier.operation} on ${placeText(barrier.now)}. Finish or abort that${moveIt}, then apply again. ${here}`;
  }
}
