// What the user reads about the worktrees that other sessions left, and about salvaged work.
import type { Holder, WorkState } from "../engine/startup.ts";
import { formatAge, formatBytes } from "./amounts.ts";
import { boundedList, firstLine } from "./cut.ts";
import { sessionOpenText } from "./failures.ts";
import { shellWord } from "./lists.ts";
import { printableLine, printablePath } from "./terminal.ts";

/** The refs that salvaging one worktree made. */
export type Salvage = { address: string; refs: string[] };

type Described = {
  address: string;
  kind: "worktree" | "refs" | "leftovers";
  path: string;
  task?: string;
  bytes?: number;
  changedAt?: number;
  work?: WorkState;
  unrecorded?: boolean;
  /** What has its session open. */
  holder?: Holder;
};

const WORK = { unapplied: "not applied", applied: "applied", empty: "no changes", none: "no result saved" };

export function workWords(work: WorkState | undefined, unrecorded: boolean | undefined): string {
  return unrecorded ? "records incomplete" : WORK[work ?? "none"];
}

export function unappliedElsewhereNotice(names: string[]): string {
  return `Unapplied work of other sessions: ${boundedList([...new Set(names)], 30, ", ")}. See /crew.`;
}

function describedLines({
  address,
  kind,
  path,
  task,
  bytes,
  changedAt,
  work,
  unrecorded,
  holder,
}: Described): string[] {
  if (kind === "leftovers") return [`  ${address}: leftovers in ${printablePath(path)}`];
  const size = kind === "worktree" && bytes !== undefined && formatBytes(bytes);
  const details = [
    holder && `In use. ${sessionOpenText(holder)}`,
    [workWords(work, unrecorded), changedAt && formatAge(changedAt), size].filter(Boolean).join(", "),
    task && `task: ${printableLine(firstLine(task, 120))}`,
  ];
  return [
    `  ${address}: ${kind === "refs" ? "folder gone, refs remain" : printablePath(path)}`,
    ...details.flatMap((line) => (line ? `    ${line}` : [])),
  ];
}

export function otherSessionsLines(described: Described[]): string[] {
  if (described.length === 0) return [];
  return [
    "Worktrees of other sessions (/crew commands take <session id>/<name>):",
    ...described.flatMap(describedLines),
  ];
}

export function salvageLines(salvage: Salvage[]): string[] {
  const refs = salvage.flatMap(({ refs }) => refs.map((ref) => `  ${printablePath(ref)}`));
  return refs.length > 0 ? ["Salvaged work:", ...refs] : [];
}

/** The refs of one salvage, and the commands that read and delete them. */
export function salvageText({ refs }: Salvage): string {
  const prefix = refs[0].split("/").slice(0, 4).join("/");
  const files = shellWord(`${prefix}/files`);
  // Over several lines, since one that the screen had to wrap could not be copied.
  const command = (...lines: string[]) => `  ${lines.join(" \\\n  ")}`;
  return [
    `Under ${prefix}/`,
    ...refs.map((ref) => `  ${ref.slice(prefix.length + 1)}`),
    "",
    "See what its files changed:",
    command("git show --first-parent", files),
    "Get one file back:",
    command("git restore --source", files, "-- <path>"),
    "Delete all of it:",
    command("git for-each-ref --format='delete %(refname)'", shellWord(prefix), "| git update-ref --stdin"),
  ].join("\n");
}
