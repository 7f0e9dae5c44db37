// Every engine operation on one tree, interleaved with its baseline. Each run has a process of its own.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { cp } from "node:fs/promises";
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { applyResult } from "../src/engine/checkout/apply.ts";
import { undoApply } from "../src/engine/checkout/undo.ts";
import { toGitPath } from "../src/engine/git/git-path.ts";
import { openRepo } from "../src/engine/git/repo.ts";
import { childPlace, type Place, sessionPlace } from "../src/engine/storage.ts";
import { deleteFolder, finishDeleting } from "../src/engine/working-copy/copy/trash.ts";
import { takeSnapshot } from "../src/engine/working-copy/snapshot.ts";
import { watchCheckout } from "../src/engine/working-copy/watch.ts";
import { createWorktree } from "../src/engine/worktree/creation/create.ts";
import { copyIncludes } from "../src/engine/worktree/creation/includes.ts";
import { reserveWorktrees } from "../src/engine/worktree/creation/reservation.ts";
import { judgeRemoval, removeWorktree } from "../src/engine/worktree/removal/removal.ts";
import { captureResult } from "../src/engine/worktree/work/capture.ts";
import * as baseline from "./baselines.ts";
import { cycleThroughPi } from "./cycle.ts";
import type { Floor } from "./floor.ts";
import { Rows, type Sample, timedAtOnce } from "./measure.ts";
import { type Checkout, edit, makeDirty, pick } from "./shapes.ts";
import { git, run, spreadSubfolders, warm } from "./shell.ts";

export type EngineRun = { checkout: Checkout; work: string; workers: number; rounds: number; parts: string[] };

const QUICK_ROUNDS = 9;
const PROOFS_PER_ROUND = 3;

const { checkout, work, workers, rounds, parts } = await new Promise<EngineRun>((resolve) =>
  process.once("message", resolve),
);
// As Pi does.
enableCompileCache();
process.chdir(checkout.path);
const rows = new Rows();
const writesBytes = checkout.bytes * workers;
const gitDir = join(checkout.path, ".git");
const records = mkdtempSync(join(work, "records-"));
const session = sessionPlace(checkout.path, join(records, "crews", "project"), randomUUID());
const each = <T, R>(items: T[], step: (item: T) => Promise<R>): Promise<R[]> => Promise.all(items.map(step));

async function sameAsGit(folder: string, tree: string): Promise<void> {
  assert.equal(tree, await baseline.treeOf(folder));
}

/** Runs a script of this folder in a process of its own, and gives what it prints. */
async function apart<T>(script: string, args: string[]): Promise<T> {
  return JSON.parse(await run(checkout.path, process.execPath, [join(import.meta.dirname, script), ...args]));
}

/** A floor stands beside the baseline of the operation that it bounds. */
async function floor(name: string, kind: Floor, root: string, operation: string): Promise<void> {
  if (!parts.includes("floors") || workers > 1) return;
  const row = rows.of(`Floor: ${name}`);
  row.ours.push(await apart("floor.ts", [kind, root]));
  row.baseline = rows.of(operation).baseline;
}

async function snapshots(): Promise<void> {
  const ours = async () => takeSnapshot(await openRepo(checkout.path));
  await warm([gitDir]);
  await ours();
  for (let round = 0; round < QUICK_ROUNDS; round++) {
    const saved = pick(checkout, checkout.shape.edited ?? 50, 0).filter((_, n) => n % 10 === round);
    // Each side gets content of its own, or the second would find its objects already written.
    const save = (): void => edit(checkout, checkout.path, saved, randomUUID());
    await rows.race(
      "Snapshot, repeated",
      { before: save, work: ours, after: ({ tree }) => sameAsGit(checkout.path, tree) },
      { before: save, work: () => baseline.snapshot(checkout.path) },
    );
    await rows.race(
      "Source-change scan",
      { work: () => watchCheckout(session) },
      { work: () => baseline.scan(checkout.path) },
    );
  }
  for (let round = 0; round < Math.min(5, rounds * 2); round++) {
    const { sample, tree } = await apart<{ sample: Sample; tree: string }>("first-snapshot.ts", [checkout.path]);
    rows.of("Snapshot, first in a process").ours.push(sample);
    assert.equal(
      tree,
      (await rows.baseline("Snapshot, first in a process", { work: () => baseline.snapshot(checkout.path) })).tree,
    );
    await floor("lstat, in the checkout", "lstat", ".", "Snapshot, repeated");
    await floor("starting threads, listing and lstat", "list", ".", "Snapshot, first in a process");
  }
}

async function lifecycle(round: number): Promise<void> {
  const places = Array.from({ length: workers }, (_, n) => childPlace(session, `worker-${round}-${n}`));
  const theirs = places.map(({ name }) => join(records, name));
  const parallel = theirs.map((path) => `${path}-parallel`);
  const base = await reserveWorktrees(places.map((place) => ({ place, includes: [] })));
  const [ours] = await rows.race(
    "Worktree ready",
    { reads: [checkout.path], writesBytes, work: () => each(places, (place) => createWorktree(place, base)) },
    { reads: [gitDir], writesBytes, work: () => baseline.addWorktrees(checkout.path, theirs, base.commit, false) },
  );
  const againstParallel = "Worktree ready, against parallel checkout";
  await rows.baseline(againstParallel, {
    reads: [gitDir],
    writesBytes,
    work: () => baseline.addWorktrees(checkout.path, parallel, base.commit, true),
  });
  rows.of(againstParallel).ours = rows.of("Worktree ready").ours;
  const mine = ours.map(({ path }) => path);
  for (const path of mine) assert.equal(await git(path, ["--no-optional-locks", "status", "--porcelain"]), "");

  // A worker's first `git status` would do this. Without it git reads the files of the checkout's last second again.
  await setTimeout(1100);
  await each(theirs, (path) => git(path, ["update-index", "--refresh", "--force-write-index"]));
  for (const path of [...mine, ...theirs]) makeDirty(checkout, path, 1, randomUUID());
  const [results, trees] = await rows.race(
    "Capture",
    { work: () => each(places, (place) => captureResult(place, { run: 1, agent: "worker", task: "Change" })) },
    { work: () => each(theirs, (path) => baseline.capture(path, base.commit, `refs/bench/${theirs.indexOf(path)}`)) },
  );
  for (const { worktreePath, tree } of results) await sameAsGit(worktreePath, tree);
  await floor("lstat, in a worktree", "lstat", mine[0], "Capture");

  // It changes nothing, so it can be repeated: a machine that drops its page cache spoils single samples.
  for (let again = 0; again < PROOFS_PER_ROUND; again++) {
    const [verdicts, read] = await rows.race(
      "Exact-read proof",
      { reads: mine, work: () => each(places, (place) => judgeRemoval(place, { own: true })) },
      { reads: theirs, work: () => each(theirs, baseline.exactRead) },
    );
    assert.deepEqual([verdicts.map(({ outcome }) => outcome), read], [places.map(() => "removable"), trees]);
  }
  await floor("listing, reading and hashing", "hash", mine[0], "Exact-read proof");

  const removeOurs = async (): Promise<void> => {
    const removals = await rows.ours("Removal, until it answers", {
      reads: mine,
      work: () => each(places, (place) => removeWorktree(place, { own: true })),
    });
    assert.deepEqual(
      removals.map(({ outcome }) => outcome),
      places.map(() => "removed"),
    );
    rows.of("Removal, background delete").ours.push((await timedAtOnce(finishDeleting, rows.idleRss))[0]);
  };
  if (round % 2 === 0) await removeOurs();
  await rows.baseline("Removal, until it answers", {
    reads: theirs,
    work: () =>
      each(theirs, (path) => baseline.exactRead(path).then(() => baseline.removeWorktree(checkout.path, path))),
  });
  if (round % 2 === 1) await removeOurs();
  for (const path of parallel) {
    await deleteFolder(path);
    await baseline.removeWorktree(checkout.path, path);
  }
  if (parts.includes("cycle")) await cycle();
}

const sum = (samples: Sample[]): Sample => ({
  ms: samples.reduce((total, { ms }) => total + ms, 0),
  cpuMs: samples.reduce((total, { cpuMs }) => total + cpuMs, 0),
  peakMb: Math.max(...samples.map(({ peakMb }) => peakMb)),
  stallMs: 0,
});

async function cycle(): Promise<void> {
  const { first, second, plain } = await cycleThroughPi(checkout, workers);
  const latest = (operation: string): Sample => rows.of(operation).baseline.at(-1) as Sample;
  const typical = (operation: string): Sample =>
    rows.of(operation).baseline.toSorted((a, b) => a.ms - b.ms)[QUICK_ROUNDS >> 1];
  const scan = typical("Source-change scan");
  const stages: [string, Sample[], Sample[]][] = [
    ["Pi: tool call to first command", [first.start], [typical("Snapshot, repeated"), scan, latest("Worktree ready")]],
    ["Pi: last answer to result", [first.finish], [scan, latest("Capture")]],
    ["Pi: /crew remove", [first.remove], [latest("Removal, until it answers")]],
  ];
  const whole = stages.flatMap(([, , theirs]) => theirs);
  stages.push(
    ["Whole cycle through Pi", Object.values(first), whole],
    ["Whole cycle, the second in that Pi", Object.values(second), whole],
    ["Pi's own part: a child with no worktree", Object.values(plain), []],
  );
  for (const [operation, ours, theirs] of stages) {
    rows.of(operation).ours.push(sum(ours));
    if (theirs.length > 0) rows.of(operation).baseline.push(sum(theirs));
  }
}

async function includes(round: number): Promise<void> {
  const [ours, theirs] = ["ours", "theirs"].map((side) => join(records, `includes-${side}-${round}`));
  const source = join(checkout.path, "node_modules");
  const request = {
    source: checkout.path,
    target: ours,
    ignored: [toGitPath("node_modules")],
    patterns: ["node_modules"],
  };
  await rows.race(
    "worktreeIncludes copy",
    { reads: [source], work: () => copyIncludes(request, {}) },
    { reads: [source], work: () => cp(source, join(theirs, "node_modules"), { recursive: true }) },
  );
  await run("/", "diff", ["--recursive", "--brief", ours, theirs]);
  await each([ours, theirs], deleteFolder);
}

async function applying(place: Place): Promise<void> {
  const { path } = await createWorktree(place, await reserveWorktrees([{ place, includes: [] }]));
  edit(checkout, path, pick(checkout, 20, 2), randomUUID());
  const { tree } = await captureResult(place, { run: 1, agent: "worker", task: "Change" });
  for (let round = 0; round < 5; round++) {
    await rows.ours("Apply 20 files, against one snapshot", {
      work: () => applyResult(place, { address: place.name }),
    });
    const applied = await rows.baseline("Apply 20 files, against one snapshot", {
      work: () => baseline.snapshot(checkout.path),
    });
    assert.equal(applied.tree, tree);
    await undoApply(place);
  }
  await removeWorktree(place, { own: true });
  await finishDeleting();
}

await Promise.all([records, session.folder].map(spreadSubfolders));
makeDirty(checkout, checkout.path, 0, randomUUID());
try {
  await snapshots();
  for (let round = 0; round < rounds && parts.includes("worktree"); round++) await lifecycle(round);
  for (let round = 0; round < rounds && parts.includes("includes") && checkout.shape.dependencies; round++)
    await includes(round);
  if (parts.includes("apply") && workers === 1) await applying(childPlace(session, "applied"));
  if (parts.includes("memory") && workers === 1) {
    rows.of("4 worktrees, in a process of their own").ours.push(await apart("memory.ts", [checkout.path, records]));
  }
  process.send?.(rows.all, () => process.disconnect());
} finally {
  rmSync(records, { recursive: true, force: true });
  await git(checkout.path, ["worktree", "prune"]);
}
