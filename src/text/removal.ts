// What a removal answers. `address` is a child's name, or `<session id>/<name>`.

import type { Failure } from "../contract/errors.ts";
import type { KeepReason, Kept, Paths, Removal, Removed } from "../engine/startup.ts";
import { formatBytes } from "./amounts.ts";
import { shortCommit } from "./cut.ts";
import { countOf, joinPaths, joinSome, shellWord } from "./lists.ts";
import { commandText, type Reader } from "./reader.ts";
import { printableLine } from "./terminal.ts";

/** The worktree is busy, is not ours, or git failed. Nothing changed. */
export type Refused = { outcome: "refused"; failure: Failure };

/** `brief` names the reason, `detail` lists what it is about, and `wayOut` resolves it, one command a line. */
type Explanation = { brief: string; detail?: string; wayOut: string };

function explain(reason: KeepReason, git: string, salvage: string): Explanation {
  const about = (brief: string, paths: Paths, wayOut: string) => ({ brief, detail: joinPaths(paths), wayOut });
  switch (reason.kind) {
    case "changed-files":
      return about(
        "files differ from the latest result",
        reason.paths,
        `See them: ${git} status\nSave them: ${salvage}`,
      );
    case "hidden-content":
      return about(
        "files hold bytes that git does not store and no result has kept",
        reason.paths,
        `Set them aside: ${salvage}`,
      );
    case "staged-content":
      return about(
        "staged content is in no file and no result",
        reason.paths,
        `See it: ${git} diff --cached\nSave it: ${salvage}`,
      );
    case "submodule-files":
      return about("a submodule has changes, or its folder is missing", reason.paths, `Set them aside: ${salvage}`);
    case "outside-git":
      return about("git cannot save some paths", reason.paths, `Set them aside: ${salvage}`);
    case "unsaved-commits": {
      const commits = reason.commits.map(({ id, subject }) => `${shortCommit(id)} "${printableLine(subject)}"`);
      const wayOut = `See them: ${git} reflog\nSave them: ${salvage}`;
      return { brief: "commits are in no result", detail: joinSome(commits, reason.omitted), wayOut };
    }
    case "own-refs":
      return about(
        "it has refs of its own",
        reason.refs,
        `Delete one: ${git} update-ref -d <ref>\nSave them: ${salvage}`,
      );
    case "operation-under-way": {
      const end = reason.operation === "bisect" ? "reset" : "--abort";
      const wayOut = `Finish it, or give it up: ${git} ${reason.operation} ${end}`;
      return { brief: `git ${reason.operation} is under way`, wayOut };
    }
    case "locked":
      return { brief: "it is locked", wayOut: `Unlock it, also for a salvage: ${git} worktree unlock .` };
    case "history-unknown": {
      const wayOut = `Save what is left of it: ${salvage}`;
      return { brief: "cannot check this worktree's commit history", detail: printableLine(reason.why), wayOut };
    }
    case "base-unknown":
      return { brief: "cannot tell where it started", wayOut: `Save all of it: ${salvage}` };
    case "patch-missing":
      return { brief: `result ${reason.run} has no patch file`, wayOut: `Keep its commit: ${salvage}` };
    case "patch-incomplete":
      return { brief: `result ${reason.run} has an incomplete patch file`, wayOut: `Keep its commit: ${salvage}` };
    case "changed-during-removal":
      return about("it changed during the removal", reason.paths, "Stop whatever writes there, then remove it again");
  }
}

export function removalText(address: string, removal: Removal | Refused, reader: Reader = "user"): string {
  if (removal.outcome === "removed") return removedText(address, removal, reader);
  if (removal.outcome === "refused") return `kept ${address}: ${removal.failure.code}: ${removal.failure.message}`;
  const git = `git -C ${shellWord(removal.worktreePath)}`;
  const reasons = removal.reasons.map((reason) => {
    const { brief, detail, wayOut } = explain(reason, git, commandText(reader, `remove ${address} --salvage`));
    return `  - ${brief}${detail ? `: ${detail}` : ""}\n${wayOut.replace(/^/gm, "    ")}`;
  });
  return [`kept ${address}: WORKSPACE_DIRTY: removing ${removal.worktreePath} could lose work.`, ...reasons].join("\n");
}

function removedText(address: string, { salvaged, leftovers, unapplied }: Removed, reader: Reader): string {
  const lines = [`removed ${address}`, ...(unapplied ? unappliedLines(address, unapplied, reader) : [])];
  if (salvaged.length > 0) lines.push("  Saved as:", ...salvaged.map((ref) => `    ${ref}`));
  if (leftovers) {
    // A removal that had finished before no longer knows the paths.
    const paths = countOf(leftovers.paths) > 0 ? `: ${joinPaths(leftovers.paths)}` : "";
    lines.push(
      `  Set aside in ${leftovers.folder} (${formatBytes(leftovers.bytes)})${paths}`,
      `  Delete them: ${commandText(reader, `remove ${address} --leftovers`)}`,
    );
  }
  return lines.join("\n");
}

function unappliedLines(address: string, unapplied: NonNullable<Removed["unapplied"]>, reader: Reader): string[] {
  const { patchPath, keptFolder, partly } = unapplied;
  const state = partly ? "Not all of its work is applied" : "Its work is not applied";
  // A model that clears rivals away must not take this for an instruction.
  if (reader === "model") return [`  ${state}. It is kept, and apply_agent can still bring it.`];
  // The patch alone would lack the kept bytes, or repeat what has landed.
  const patch =
    keptFolder || partly
      ? `It is stored in ${patchPath}${keptFolder ? ` and ${keptFolder}` : ""}`
      : `Or at the top of the repository: git apply --binary --whitespace=nowarn ${shellWord(patchPath)}`;
  return [`  ${state}. Apply it: ${commandText(reader, `apply ${address}`)}`, `  ${patch}`];
}

/** For a shell whose current folder lay in the removed worktree. */
export const wayBackText = (checkout: string): string =>
  `  Your current folder went with it. Go back first: cd ${shellWord(checkout)}`;

/** `bytes` is the space that deleting the leftovers freed, if there were any. */
export function discardedText(address: string, bytes: number | undefined): string {
  if (bytes === undefined) return `${address} has no leftovers`;
  return `deleted the leftovers of ${address} (${formatBytes(bytes)})`;
}

/** The reasons in one line, for a row of a list. */
export function keptBriefly(kept: Kept | Refused): string {
  if (kept.outcome === "refused") return printableLine(kept.failure.message);
  return kept.reasons.map((reason) => explain(reason, "", "").brief).join("; ");
}
