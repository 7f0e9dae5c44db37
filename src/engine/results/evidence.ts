// How the runs in a worktree ended, and what checks and reviews found. It lies beside the results, for every session.

import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as v from "valibot";
import { ENDINGS, type Evidence, type Review, type RunEnding, type Unfinished } from "../outcomes.ts";
import { type ChildFolder, runFolder } from "../storage.ts";
import { readJsonRecord } from "../system/json-record.ts";
import { keptByAll } from "./kept-files.ts";
import { runsOnDisk } from "./latest-result.ts";

const VERSION = 1;

/** A check and a review name their tree, and count for no other. A result that no child's run made has no `ending`. */
const schema = v.object({
  ending: v.optional(v.object({ by: v.string(), how: v.picklist(ENDINGS) })),
  check: v.optional(v.object({ tree: v.string(), passed: v.boolean() })),
  reviews: v.array(
    v.object({
      tree: v.string(),
      name: v.string(),
      firstLines: v.array(v.string()),
      wrappedUp: v.optional(v.boolean()),
    }),
  ),
});

export type RunEvidence = v.InferOutput<typeof schema>;

/** By the number of the run, which is also that of its result. `bytes` identifies what the result keeps beside its tree. */
export type EvidenceByRun = ReadonlyMap<number, RunEvidence & { bytes?: string }>;

const evidencePath = (child: ChildFolder, run: number): string => join(runFolder(child, run), "evidence.json");

/** Synchronous, so that the file is in place before anyone hears of what it records. Only for the child's own session. */
export function writeEvidence(child: ChildFolder, run: number, evidence: RunEvidence): void {
  const file = evidencePath(child, run);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  if (!evidence.ending && !evidence.check && evidence.reviews.length === 0) {
    // A folder of a run that made no result would use up that number.
    rmSync(file, { force: true });
    if (readdirSync(dirname(file)).length === 0) rmdirSync(dirname(file));
    return;
  }
  writeFileSync(`${file}.tmp`, `${JSON.stringify({ version: VERSION, ...evidence }, null, 2)}\n`);
  renameSync(`${file}.tmp`, file);
}

/** A file that cannot be read blocks nothing, and leaves the ending of its run unknown. */
export async function readEvidence(child: ChildFolder): Promise<EvidenceByRun> {
  const found = new Map<number, RunEvidence & { bytes?: string }>();
  for (const run of runsOnDisk(child)) {
    const stored = await readJsonRecord(evidencePath(child, run), { version: VERSION, schema }).catch(
      (): RunEvidence => ({ ending: { by: child.name, how: "unknown" }, reviews: [] }),
    );
    const { files } = await keptByAll(child, [{ run }]);
    const bytes =
      files
        .map(({ path, digest }) => `${digest} ${path}`)
        .sort()
        .join("\0") || undefined;
    if (stored || bytes)
      found.set(run, { ending: stored?.ending, check: stored?.check, reviews: stored?.reviews ?? [], bytes });
  }
  return found;
}

const inOrder = (all: EvidenceByRun) => [...all].sort(([a], [b]) => a - b);

/** The runs behind result `run` that did not complete. The owner's last run counts, and each other child's last since then. */
export function unfinishedIn(all: EvidenceByRun, owner: string, run: number): Unfinished[] {
  const last = new Map<string, RunEnding>();
  for (const [number, { ending }] of inOrder(all)) {
    if (number > run || !ending) continue;
    if (ending.by === owner) last.clear();
    last.set(ending.by, ending);
  }
  return [...last.values()].filter((ending): ending is Unfinished => ending.how !== "completed");
}

/** Evidence counts for results with the same tree and kept bytes. Of several checks, or reviews by one child, the last counts. */
export function evidenceOn(all: EvidenceByRun, owner: string, { run, tree }: { run: number; tree: string }): Evidence {
  const runs = inOrder(all).flatMap(([, evidence]) => (evidence.bytes === all.get(run)?.bytes ? evidence : []));
  const reviews = new Map<string, Review>();
  for (const { tree: examined, ...review } of runs.flatMap((evidence) => evidence.reviews)) {
    if (examined === tree) reviews.set(review.name, review);
  }
  return {
    unfinished: unfinishedIn(all, owner, run),
    reviews: [...reviews.values()],
    checkPassed: runs.findLast(({ check }) => check?.tree === tree)?.check?.passed ?? null,
  };
}
