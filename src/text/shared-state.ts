// What a run changed outside its own worktree, each with the shell command that takes it back.
import type { Result } from "../contract/results.ts";
import type { SharedChange, SharedReport } from "../engine/startup.ts";
import { oneLine, quoted, shortCommit } from "./cut.ts";
import { listLine, pathList, shellWord } from "./lists.ts";
import { printablePath } from "./terminal.ts";

type Places = Pick<SharedReport, "gitDir" | "worktreePath">;

const shortRef = (ref: string): string => ref.replace(/^refs\/(heads|tags)\//, "");

/** A shell word that is also safe to print. `printf` spells what a terminal would act on. */
function word(text: string): string {
  if (printablePath(text) === text) return shellWord(text);
  const octal = [...Buffer.from(text)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`);
  return `"$(printf '${octal.join("")}')"`;
}

/** It works from any folder. One that moves a ref fails, and changes nothing, if the ref has moved on since. */
function takeBackCommand(change: SharedChange, { gitDir, worktreePath }: Places): string {
  const git = `git --git-dir=${word(gitDir)}`;
  const name = word(change.name);
  switch (change.kind) {
    case "branch":
    case "tag": {
      const { before, after, checkedOut, renamedFrom } = change;
      if (renamedFrom) return `${git} branch -m -- ${word(shortRef(change.name))} ${word(shortRef(renamedFrom))}`;
      const leave = checkedOut && worktreePath ? `git -C ${word(worktreePath)} checkout -q --detach; ` : "";
      return `${leave}${git} update-ref ${before ? `${name} ${before} ${word(after ?? "")}` : `-d ${name} ${after}`}`;
    }
    case "stash":
      if (change.how !== "added") return `${git} stash store -m ${word(change.message)} ${name}`;
      return `${git} stash drop "$(${git} stash list --format='%gd %H' | sed -n 's/ ${change.name}$//p')"`;
    case "setting": {
      const config = `git config --file ${word(`${gitDir}/config`)}`;
      const values = change.before.map((value) =>
        typeof value === "string" ? word(value) : `"$(cat ${word(value.file)})"`,
      );
      const edits = values.map((value, n) => `${config} ${n === 0 ? "--replace-all" : "--add"} ${name} ${value}`);
      return edits.join(" && ") || `${config} --unset-all ${name}`;
    }
    case "shallow":
      return `${git} fetch --unshallow`;
    case "hook":
      if (!change.copy) return `rm ${name}`;
      return `mkdir -p ${word(change.name.replace(/\/[^/]*$/, ""))} && rm -f ${name} && cp -pP ${word(change.copy)} ${name}`;
  }
}

/** Such as "branch "topic" deleted". */
function changeText(change: SharedChange): string {
  const { kind, name, how } = change;
  if (kind === "shallow") return "history cut off by a shallow fetch";
  if (kind === "stash")
    return `stash entry ${shortCommit(name)} ${quoted(change.message)} ${how === "deleted" ? "dropped" : how}`;
  const shown = kind === "hook" ? name.replace(/.*\//s, "") : shortRef(name);
  if (kind === "branch" && change.renamedFrom)
    return `branch ${quoted(shortRef(change.renamedFrom), 200)} renamed to ${quoted(shown, 200)}`;
  return `${kind} ${quoted(shown, 200)} ${how === "changed" && (kind === "branch" || kind === "tag") ? "moved" : how}`;
}

function changeLine(change: SharedChange, places: Places): string {
  const notes = [];
  if ("holdsUncommitted" in change && change.holdsUncommitted)
    notes.push("It holds the user's uncommitted work, which pushing it would publish.");
  if (change.kind === "stash" && change.how === "added" && change.state === "stands")
    notes.push(`Its work is in no patch: \`git stash apply ${change.name}\` brings it back.`);
  const was = "before" in change && typeof change.before === "string" ? ` It was at ${change.before}.` : "";
  const next = {
    stands: `To take that back: ${takeBackCommand(change, places)}`,
    "put-back": "That would have broken the user's git, so it has been put back.",
    "changed-again": `It has changed again since.${was}`,
    lost: `What it held before could not be kept.${was}`,
  }[change.state];
  return [`- ${changeText(change)}.`, ...notes, next].join(" ");
}

const SURELY = "The child changed what all worktrees share with the user:";
const PERHAPS =
  "Changed in the user's repository while a command of the child ran, by it or anyone else (ask the user before you take one back):";

const SUBJECTS = {
  everything: "Branches, tags, the stash, settings and hooks",
  branch: "Branches",
  tag: "Tags",
  stash: "The stash",
  setting: "The repository's settings",
  hook: "Hooks",
  shallow: "The depth of the history",
};

export function sharedStateLines(shared: NonNullable<Result["shared"]>): string[] {
  const { changes, problems, more } = shared;
  const section = (heading: string, byChild: boolean): string[] => {
    const lines = changes.filter((change) => change.byChild === byChild).map((change) => changeLine(change, shared));
    return lines.length > 0 ? [heading, ...lines] : [];
  };
  return [
    ...section(SURELY, true),
    ...section(PERHAPS, false),
    ...(more ? [`And ${more.count} more. All are in ${printablePath(more.file)}`] : []),
    ...problems.map(({ about, error }) => `${SUBJECTS[about]} could not be watched: ${oneLine(error)}`),
  ];
}

/** For the user: what happened, without the commands. */
export function sharedStateSummary({ shared, snapshot }: Result): string[] {
  const changes = (shared?.changes ?? []).map((change) => {
    if (change.state === "put-back") return `${changeText(change)} and put back`;
    const holds = "holdsUncommitted" in change && change.holdsUncommitted;
    return `${changeText(change)}${holds ? " (it holds your uncommitted work)" : ""}`;
  });
  if (shared?.more) changes.push(`and ${shared.more.count} more`);
  return [
    ...(changes.length > 0 ? [`In your repository during the run: ${changes.join(", ")}`] : []),
    ...(shared?.problems ?? []).map(({ about }) => `${SUBJECTS[about]} could not be watched`),
    ...(snapshot && "error" in snapshot ? [`No snapshot protected your files: ${oneLine(snapshot.error)}`] : []),
  ];
}

export function sourceChangeLines(sourceChanges: Result["sourceChanges"]): string[] {
  return sourceChanges && "error" in sourceChanges
    ? [`The checkout could not be compared before and after: ${oneLine(sourceChanges.error)}`]
    : listLine("Changed in the user's checkout during the run, by this child or anyone else", sourceChanges);
}

/** For a child that worked in the checkout itself. */
export function snapshotLines({ name, snapshot }: Result): string[] {
  if (!snapshot) return [];
  if ("error" in snapshot)
    return [
      `The user's uncommitted work was not protected from this child, since no snapshot could be taken: ${oneLine(snapshot.error)}`,
    ];
  const { commit, top, holds, lacks } = snapshot;
  const [first] = holds.paths;
  const restore = `git -C ${word(top)} --literal-pathspecs restore --source=${shortCommit(commit)} -- ${first ? word(first) : "<path>"}`;
  return [
    `Snapshot ${shortCommit(commit)} has the files from before the run, until the user runs /crew remove ${name}. To restore a file from it, losing what that holds now: ${restore}`,
    ...(lacks.paths.length > 0
      ? [`Not in that snapshot, since they are ignored, secret or unreadable: ${pathList(lacks)}`]
      : []),
  ];
}

export const snapshotInUse = (name: string): string =>
  `${name} is still at work in your folder. Wait for it or stop it, then try again.`;

export const snapshotRemoved = (name: string, commit: string): string =>
  `removed the snapshot that was kept for ${name} (commit ${shortCommit(commit)})`;
