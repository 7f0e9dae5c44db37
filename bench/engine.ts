// Every engine operation on one tree, interleaved with its baseline. Each run has a process of its own.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, globSync, mkdtempSync, writeFileSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type GroupOutcome, Repository, type Worktree } from "../src/engine/index.ts";
import * as baseline from "./baselines.ts";
import { commandsOn } from "./command.ts";
import { BenchPi, type Cycle } from "./cycle.ts";
import type { Floor } from "./floor.ts";
import { Rows, type Sample, timedAtOnce } from "./measure.ts";
import { type Checkout, edit, makeDirty, pick } from "./shapes.ts";
import { git, run, spreadSubfolders, warm } from "./shell.ts";

export type EngineRun = { checkout: Checkout; work: string; workers: number; rounds: number; parts: string[] };

const QUICK_ROUNDS = 9;
const PROOFS_PER_ROUND = 3;
const FIRST_RUN = { run: 1, agent: "worker", task: "Change" };

const { checkout, work, workers, rounds, parts } = await new Promise<EngineRun>((resolve) =>
  process.once("message", resolve),
);
// As Pi does.
enableCompileCache();
const rows = new Rows();
const writesBytes = checkout.bytes * workers;
const gitDir = join(checkout.path, ".git");
const records = mkdtempSync(join(work, "records-"));
const worktreeRoot = join(records, "worktrees");
const sessionId = randomUUID();
const repository = await Repository.open(checkout.path, { agentDir: records, sessionId, worktreeRoot });
const each = <T, R>(items: T[], step: (item: T) => Promise<R>): Promise<R[]> => Promise.all(items.map(step));
const deleteFolder = (folder: string) => rm(folder, { recursive: true });
const remove = (worktree: Worktree) => worktree.withLease((leased) => repository.checkout.remove(leased));

/** `close()` would wait for the background deletes too, but it gives up the caches and threads that a session keeps. */
async function deleted(): Promise<void> {
  const signal = AbortSignal.timeout(600_000);
  while (globSync(join(worktreeRoot, ".*.trash")).length > 0) await setTimeout(5, null, { signal });
}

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
  const ours = () => repository.checkout.snapshot();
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
      { work: () => repository.checkout.watch().started },
      { work: () => baseline.scan(checkout.path) },
    );
  }
  if (parts.includes("monitor") && (await baseline.hasMonitor())) await againstMonitor();
  for (let round = 0; round < Math.min(5, rounds * 2); round++) {
    const { sample, tree } = await apart<{ sample: Sample; tree: string }>("first-snapshot.ts", [
      checkout.path,
      records,
    ]);
    rows.of("Snapshot, first in a process").ours.push(sample);
    assert.equal(
      tree,
      (await rows.baseline("Snapshot, first in a process", { work: () => baseline.snapshot(checkout.path) })).tree,
    );
    await floor("lstat, in the checkout", "lstat", ".", "Snapshot, repeated");
    await floor("starting threads, listing and lstat", "list", ".", "Snapshot, first in a process");
  }
}

async function againstMonitor(): Promise<void> {
  const index = join(records, "monitored-index");
  await cp(join(gitDir, "index"), index);
  const theirs = () => baseline.monitoredSnapshot(checkout.path, index);
  // The first starts the monitor, and the second is the first to leave its mark in the index.
  await theirs().then(theirs);
  for (let round = 0; round < QUICK_ROUNDS; round++) {
    const save = (): void => edit(checkout, checkout.path, pick(checkout, 5, 0), randomUUID());
    await rows.race(
      "Snapshot, against git's file monitor",
      { before: save, work: () => repository.checkout.snapshot() },
      { before: save, work: theirs },
    );
  }
  await git(checkout.path, ["fsmonitor--daemon", "stop"]);
}

async function lifecycle(round: number): Promise<void> {
  const worktrees = Array.from({ length: workers }, (_, n) =>
    repository.worktree({ sessionId, name: `worker-${round}-${n}` }),
  );
  const theirs = worktrees.map(({ name }) => join(records, name));
  const parallel = theirs.map((path) => `${path}-parallel`);
  const leases = worktrees.map((worktree) => worktree.lease());
  const base = await repository.checkout.reserve(leases);
  const [ours] = await rows.race(
    "Worktree ready",
    {
      reads: [checkout.path],
      writesBytes,
      work: () => each(leases, (leased) => leased.create(base, { includes: [] })),
    },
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
    { work: () => each(leases, (leased) => leased.capture(FIRST_RUN)) },
    { work: () => each(theirs, (path) => baseline.capture(path, base.commit, `refs/bench/${theirs.indexOf(path)}`)) },
  );
  for (const leased of leases) leased.release();
  for (const { worktreePath, tree } of results) await sameAsGit(worktreePath, tree);
  await floor("lstat, in a worktree", "lstat", mine[0], "Capture");

  // It changes nothing, so it can be repeated: a machine that drops its page cache spoils single samples.
  for (let again = 0; again < PROOFS_PER_ROUND; again++) {
    const [verdicts, read] = await rows.race(
      "Exact-read proof",
      { reads: mine, work: () => each(worktrees, (worktree) => worktree.whyKept()) },
      { reads: theirs, work: () => each(theirs, baseline.exactRead) },
    );
    assert.deepEqual([verdicts, read], [worktrees.map(() => undefined), trees]);
  }
  await floor("listing, reading and hashing", "hash", mine[0], "Exact-read proof");

  const removeOurs = async (): Promise<void> => {
    const removals = await rows.ours("Removal, until it answers", {
      reads: mine,
      work: () => each(worktrees, remove),
    });
    assert.deepEqual(
      removals.map(({ outcome }) => outcome),
      worktrees.map(() => "removed"),
    );
    rows.of("Removal, background delete").ours.push((await timedAtOnce(() => deleted(), rows.idleRss))[0]);
  };
  if (round % 2 === 0) await removeOurs();
  await rows.baseline("Removal, until it answers", {
    reads: theirs,
    work: () =>
      each(theirs, (path) => baseline.exactRead(path).then(() => baseline.removeWorktree(checkout.path, path))),
  });
  if (round % 2 === 1) await removeOurs();
  if (parts.includes("cycle")) await cycle(parallel);
  for (const path of parallel) {
    await deleteFolder(path);
    await baseline.removeWorktree(checkout.path, path);
  }
}

const sum = (samples: Sample[]): Sample => ({
  ms: samples.reduce((total, { ms }) => total + ms, 0),
  cpuMs: samples.reduce((total, { cpuMs }) => total + cpuMs, 0),
  peakMb: Math.max(...samples.map(({ peakMb }) => peakMb)),
  stallMs: 0,
});

/** The first cycle runs all its code for the first time. `kept` are worktrees of git's, to be used again. */
async function cycle(kept: string[]): Promise<void> {
  const reused = "Pi: call to first command, after a removal";
  await each(kept, (path) => git(path, ["update-index", "--refresh", "--force-write-index"]));
  await warm([checkout.path, ...kept]);
  for (let again = 0; again < 3; again++) {
    const before = () => {
      for (const path of kept) makeDirty(checkout, path, 1, randomUUID());
    };
    await rows.baseline(reused, { before, work: () => baseline.reuseWorktrees(checkout.path, kept) });
  }
  const { first, second, committing, spareless, plain } = await BenchPi.run(checkout, workers, async (pi) => ({
    first: await pi.cycle({ writingMs: 5000 * workers }),
    second: await pi.cycle({ writingMs: 2000 }),
    committing: await pi.cycle({ writingMs: 2000, commits: true }, () => pi.keepSpares(0)),
    spareless: await pi.cycle({ writingMs: 2000 }),
    plain: await pi.delegate({ writingMs: 1000, agent: "plain" }),
  }));
  const latest = (operation: string): Sample => rows.of(operation).baseline.at(-1) as Sample;
  const typical = (operation: string): Sample =>
    rows.of(operation).baseline.toSorted((a, b) => a.ms - b.ms)[QUICK_ROUNDS >> 1];
  const [snapshot, scan] = [typical("Snapshot, repeated"), typical("Source-change scan")];
  const [add, capture, removal] = ["Worktree ready", "Capture", "Removal, until it answers"].map(latest);
  const steps = [snapshot, scan, add, scan, capture, removal];
  const whole = ({ start, finish, remove, cpuMs }: Cycle): Sample => ({ ...sum([start, finish, remove]), cpuMs });
  const stages: [string, Sample[], Sample[]][] = [
    [reused, [second.start, committing.start], []],
    ["Pi: call to first command, first of a session", [first.start], [snapshot, add]],
    ["Pi: call to first command, with no spare", [spareless.start], [snapshot, add]],
    ["Pi: call to first request, with no spare", [spareless.request], [snapshot]],
    ["Pi: last answer to result", [first.finish, second.finish, spareless.finish], [scan, capture]],
    ["Pi: /crew remove", [first.remove, second.remove, spareless.remove], [removal]],
    ["Whole cycle, the first in a Pi", [whole(first)], steps],
    ["Whole cycle, the second in a Pi", [whole(second)], steps],
    ["Pi: a cycle with commits, against the second", [whole(committing)], [whole(second)]],
    ["Pi's own part: a child with no worktree", [sum([plain.start, plain.finish])], []],
  ];
  for (const [operation, ours, theirs] of stages) {
    rows.of(operation).ours.push(...ours);
    if (theirs.length > 0) rows.of(operation).baseline.push(sum(theirs));
  }
}

/** For a project with a `package-lock.json`. No install script runs on either side. */
async function dependencies(): Promise<void> {
  const install = (folder: string, flag: string) =>
    run(folder, "npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", flag]);
  const operation = "Pi: ready with dependencies, after a removal";
  await install(checkout.path, "--prefer-offline");
  await BenchPi.run(checkout, 1, async (pi) => {
    await pi.cycle({ writingMs: 5000 });
    for (let round = 0; round < rounds; round++) {
      rows.of(operation).ours.push((await pi.cycle({ writingMs: 2000 })).start);
      const path = join(records, `installed-${round}`);
      const work = () =>
        baseline.addWorktrees(checkout.path, [path], "HEAD", false).then(() => install(path, "--offline"));
      await rows.baseline(operation, { work });
    }
  });
}

/** In a repository of one file, so that the copy is nearly all that making the worktree takes. */
async function includes(): Promise<void> {
  const project = join(records, "includes");
  const source = join(project, "node_modules");
  await cp(join(checkout.path, "node_modules"), source, { recursive: true });
  writeFileSync(join(project, ".gitignore"), "node_modules\n");
  await git(project, ["init", "--quiet"]);
  const small = await Repository.open(project, { agentDir: records, sessionId, worktreeRoot });
  for (let round = 0; round < rounds; round++) {
    const worktree = small.worktree({ sessionId, name: `includes-${round}` });
    const theirs = join(records, worktree.name, "node_modules");
    const [{ path }] = await worktree.withLease(async (leased) => {
      const base = await small.checkout.reserve([leased]);
      return rows.race(
        "worktreeIncludes copy",
        { reads: [source], work: () => leased.create(base, { includes: ["node_modules"] }) },
        { reads: [source], work: () => cp(source, theirs, { recursive: true }) },
      );
    });
    const ours = join(path, "node_modules");
    await run("/", "diff", ["--recursive", "--brief", ours, theirs]);
    await each([ours, theirs], deleteFolder);
  }
  await small.close();
}

/** While the worktree exists, an apply first scans it for unsaved changes. */
async function applying(): Promise<void> {
  const worktree = await repository.createWorktree({ sessionId, name: "applied" });
  edit(checkout, worktree.path, pick(checkout, 20, 2), randomUUID());
  const { tree } = await worktree.withLease((leased) => leased.capture(FIRST_RUN));
  const measure = async (operation: string): Promise<void> => {
    for (let round = 0; round < 5; round++) {
      await rows.ours(operation, { work: () => repository.checkout.apply(worktree) });
      assert.equal((await rows.baseline(operation, { work: () => baseline.snapshot(checkout.path) })).tree, tree);
      await repository.checkout.undo(worktree);
    }
  };
  await measure("Apply 20 files, against one snapshot");
  for (let round = 0; round < 5; round++) {
    const [operation, branch] = ["Branch 20 files, against one apply", `bench-${randomUUID()}`];
    const { state } = await rows.ours(operation, { work: () => repository.checkout.branch(worktree, branch) });
    assert.equal(state, "branched");
    await git(checkout.path, ["branch", "--delete", "--force", branch]);
    await rows.baseline(operation, { work: () => repository.checkout.apply(worktree) });
    await repository.checkout.undo(worktree);
  }
  assert.equal((await remove(worktree)).outcome, "removed");
  await deleted();
  await measure("Apply 20 files of a removed worktree");
}

/** An apply scans each worktree that still exists, which no group can share. */
async function applyingEight(): Promise<void> {
  const files = pick(checkout, Math.min(160, checkout.files.length), 3);
  const worktrees: Worktree[] = [];
  for (let n = 0; n < 8; n++) {
    const worktree = await repository.createWorktree({ sessionId, name: `together-${n}` });
    const own = files.filter((_, at) => at % 8 === n);
    edit(checkout, worktree.path, own, randomUUID());
    await worktree.withLease((leased) => leased.capture(FIRST_RUN));
    worktrees.push(worktree);
  }
  const side = (group: Worktree[]) => ({
    work: () => repository.checkout.applyAll(group),
    async after({ changed }: GroupOutcome) {
      assert.ok(changed.paths.length + changed.omitted >= Math.floor(files.length / 8) * group.length);
      for (const worktree of group) assert.equal((await repository.checkout.undo(worktree)).state, "undone");
    },
  });
  const measure = async (operation: string): Promise<void> => {
    for (let round = 0; round < 5; round++) await rows.race(operation, side(worktrees), side(worktrees.slice(0, 1)));
  };
  await measure("Apply 8 results of 20 files, against one");
  for (const worktree of worktrees) assert.equal((await remove(worktree)).outcome, "removed");
  await deleted();
  await measure("Apply 8 results of removed worktrees, against one");
}

await Promise.all([records, worktreeRoot].map(spreadSubfolders));
makeDirty(checkout, checkout.path, 0, randomUUID());
try {
  await snapshots();
  for (let round = 0; round < rounds && parts.includes("worktree"); round++) await lifecycle(round);
  if (parts.includes("includes") && checkout.shape.dependencies) await includes();
  if (parts.includes("dependencies") && existsSync(join(checkout.path, "package-lock.json"))) await dependencies();
  for (const [command, sample] of parts.includes("commands") && workers === 1
    ? await commandsOn(checkout, records)
    : [])
    rows.of(command).ours.push(sample);
  if (parts.includes("apply") && workers === 1) await applying();
  if (parts.includes("apply") && workers === 1) await applyingEight();
  if (parts.includes("memory") && workers === 1) {
    rows.of("4 worktrees, in a process of their own").ours.push(await apart("memory.ts", [checkout.path, records]));
  }
  process.send?.(rows.all, () => process.disconnect());
} finally {
  await repository.close();
  await rm(records, { recursive: true, force: true });
  await git(checkout.path, ["worktree", "prune"]);
}
