// The list of a worktree's checkpoints: one line of JSON each, in the order in which they were saved.

import { appendFile } from "node:fs/promises";
import * as v from "valibot";
import { countBetween } from "../git/diff.ts";
import { openStore } from "../git/open-store.ts";
import { commitId, count, safePath, time, treeId } from "../git/schemas.ts";
import { HALFWAY, type StepState } from "../outcomes.ts";
import { type ChildFolder, checkpointLogPath, stepsFolder } from "../storage.ts";
import { makePrivateFolder, readTextIfPresent } from "../system/files.ts";
import type { OpenWorktree } from "./context.ts";
import { layersBelow } from "./stack.ts";
import { bytePath, type WorktreeRecord } from "./worktree-record.ts";

const VERSION = 1;

export const departureSchema = v.object({
  /** Unset on an orphan branch. */
  commit: v.optional(commitId),
  /** Where `HEAD` stood before. */
  from: commitId,
  /** The second in which it moved. */
  atMs: v.optional(time),
  /** False if the files may hold the base's changes all the same. Where the two then conflict, the files are right. */
  certain: v.boolean(),
});

/** The commit that a child's files started from, when that is not the base. */
export type Departure = v.InferOutput<typeof departureSchema>;

export const checkpointSchema = v.object({
  /** The caller's names for the steps that ended in this state. The state that a rewind left has none. */
  steps: v.array(v.string()),
  /** It has the files as its tree, and holds `head`, `index` and all earlier checkpoints as its parents. */
  commit: commitId,
  files: treeId,
  /** The base with the child's own changes, as a result would have it. */
  work: treeId,
  head: v.optional(commitId),
  branch: v.optional(v.string()),
  /** The commit of the index. Those of its paths in `intended` were added with intent only. */
  index: commitId,
  intended: v.array(safePath),
  /** What lay in the worktree and is not in `files`, other than ignored files. */
  leftAlone: v.array(bytePath),
  /** The result or the checkpoint that keeps the bytes which git would not give back. */
  keptBy: v.union([count, commitId]),
  halfway: v.optional(v.picklist(HALFWAY)),
  departure: v.optional(departureSchema),
  base: commitId,
  filledAt: v.optional(time),
  /** The latest result at the time, or 0. */
  afterRun: count,
});

export type Checkpoint = v.InferOutput<typeof checkpointSchema>;

const line = v.pipe(v.string(), v.parseJson(), v.object({ ...checkpointSchema.entries, version: v.literal(VERSION) }));

/** A line that cannot be read, such as one that a crash cut short, leaves a gap. */
export async function readCheckpoints(child: ChildFolder): Promise<Checkpoint[]> {
  const lines = ((await readTextIfPresent(checkpointLogPath(child))) ?? "").split("\n").filter(Boolean);
  return lines.map((text) => v.safeParse(line, text)).flatMap(({ success, output }) => (success ? output : []));
}

export async function addCheckpoint(child: ChildFolder, checkpoint: Checkpoint): Promise<void> {
  await makePrivateFolder(stepsFolder(child));
  // The line break comes first, so that it also ends a line that was cut short.
  await appendFile(checkpointLogPath(child), `\n${JSON.stringify({ ...checkpoint, version: VERSION })}`);
}

export const isOnBase = (checkpoint: Checkpoint, { base, filledAt }: WorktreeRecord): boolean =>
  checkpoint.base === base && checkpoint.filledAt === filledAt;

/** The checkpoint of each of these steps, where the repository still has one. */
export async function findCheckpoints(
  child: ChildFolder,
  { worktree }: OpenWorktree,
  steps: string[],
): Promise<(Checkpoint | undefined)[]> {
  const all = await readCheckpoints(child);
  const byStep = new Map(all.flatMap((checkpoint) => checkpoint.steps.map((step) => [step, checkpoint])));
  const found = steps.map((step) => byStep.get(step));
  const commits = new Set(found.flatMap((checkpoint) => checkpoint?.commit ?? []));
  const pruned = new Set(await (await openStore(worktree)).missing([...commits]));
  return found.map((checkpoint) => (checkpoint && !pruned.has(checkpoint.commit) ? checkpoint : undefined));
}

export function stateOf(checkpoint: Checkpoint | undefined, record: WorktreeRecord): StepState {
  if (!checkpoint) return { state: "not-saved" };
  const { commit, halfway } = checkpoint;
  if (!isOnBase(checkpoint, record)) return { state: "before-refresh", commit };
  return halfway ? { state: "halfway", halfway, commit } : { state: "saved", commit };
}

/** What is saved of these consecutive steps, each with what it changed. That is unknown just after a gap or a refresh. */
export async function describeSteps(child: ChildFolder, opened: OpenWorktree, steps: string[]): Promise<StepState[]> {
  const found = await findCheckpoints(child, opened, steps);
  const below = (await layersBelow(child)).at(-1);
  // The work that a child started on is no change of its first step.
  const began = found[0] && (below?.base === found[0].base ? below.tree : found[0].base);
  const [start] = began ? await (await openStore(opened.worktree)).treesOf([began]) : [];
  const pairs = found.map((checkpoint, n) => {
    const from = n === 0 ? start : found[n - 1]?.filledAt === checkpoint?.filledAt && found[n - 1]?.files;
    return from && checkpoint ? { from, to: checkpoint.files } : undefined;
  });
  const known = pairs.filter((pair) => pair !== undefined);
  const totals = await countBetween(opened.worktree, known);
  return found.map((checkpoint, n) => ({
    ...stateOf(checkpoint, opened.record),
    changes: pairs[n] && totals.shift(),
  }));
}
