// After a kill at any crash point, the next start finishes or undoes the operation, or says how to, and no work is gone.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import { CRASH_POINTS, deleteLeftSpares, interruptedApplies } from "../../src/engine/index.ts";
import { apply, aResult, exactState, numbered, prune, undo } from "../support/applying.js";
import { aPlace, aWorker, failsWith, listed, NO_TRACES, startWorker, tracesOf, Worker } from "../support/engine.js";
import {
  appliedFolder,
  applyRecordPath,
  bundlePath,
  patchPath,
  refreshingFolder,
  salvageRefs,
} from "../support/records.js";
import { aRepo, lines, link } from "../support/repos.js";
import { aLargeProject, sparesDeleted } from "../support/spares.js";
import { stateOf } from "../support/steps.js";

const WRITING = ["update:journalled", "update:folder-made", "update:drafted", "update:changed", "update:written"];

/** The points at which each operation is killed. Its test fails unless it dies at exactly these. */
const KILLED_AT = {
  life: CRASH_POINTS.filter((point) => /^(snapshot|reservation|worktree|capture|removal):/.test(point)),
  spare: CRASH_POINTS.filter((point) => point.startsWith("spare:")),
  apply: [...WRITING, "apply:recorded"],
  undo: [...WRITING, "update:rolled-back"],
  refresh: [...WRITING, "refresh:indexed", "refresh:recorded", "refresh:moved"],
  restore: WRITING,
  rewind: [...WRITING, ...CRASH_POINTS.filter((point) => /^(checkpoint|rewind):/.test(point))],
};

test("some test kills a process at every crash point", (t) => {
  t.deepEqual([...new Set(Object.values(KILLED_AT).flat())].sort(), CRASH_POINTS.toSorted());
});

/** Runs a program of `test/support`. Gives the lines that it printed, or `undefined` if it ended without being killed. */
function runUntilKilled(program, argument) {
  const file = join(import.meta.dirname, "../support", program);
  const { signal, status, stdout, stderr } = spawnSync(process.execPath, [file, JSON.stringify(argument)]);
  if (signal !== "SIGKILL" && status !== 0) throw new Error(stderr.toString());
  return signal === "SIGKILL" ? lines(stdout.toString()) : undefined;
}

/** The point at which the operation died, if it came as far as `killAt`. */
const killedAt = (killAt, operation, { place }, commit) =>
  runUntilKilled("killed-apply.js", { place, operation, killAt, commit })?.at(-1);

/** Kills the operation at its first point, then at its second, and so on. `check` follows each kill. */
async function killEverywhere(t, operation, worker, { prepare, check, commit }) {
  const points = new Set();
  for (let count = 1; ; count++) {
    await prepare?.();
    const point = killedAt(count, operation, worker, commit);
    if (!point) break;
    points.add(point);
    await check(point);
  }
  t.deepEqual([...points].sort(), KILLED_AT[operation].toSorted());
}

const interrupted = ({ place }) => interruptedApplies(join(place.folder, "../.."));
const THE_WORKER = [{ sessionId: "session", name: "worker" }];

function aBusyCheckout(t) {
  const repo = aRepo(t, { ".gitignore": "out/\n*.log\nvendor\n", "a.txt": "a\n", "b.txt": "b\n" });
  repo.write({ "a.txt": "stashed\n" }).git("stash");
  repo.write({ "a.txt": "staged\n" }).git("add", "a.txt");
  return repo.write({ "b.txt": "unstaged\n", "c.txt": "untracked\n", "vendor/a": "ignored\n" });
}

for (const step of KILLED_AT.life) {
  test.serial(`a kill at ${step} loses nothing and leaves nothing stuck`, async (t) => {
    const repo = aBusyCheckout(t);
    const before = repo.state();
    const place = aPlace(t, repo.path);
    const printed = runUntilKilled("worktree-life.js", { place, killAt: step });
    t.is(printed?.at(-1), step);
    const worked = printed.includes("worked");
    t.deepEqual(repo.state(), before);

    const state = await place.recover();
    if (state === "none") {
      t.false(worked);
      t.deepEqual(tracesOf(repo, place), NO_TRACES);
      await startWorker(place);
    }
    const worker = new Worker(place);
    if (state !== "removed") {
      t.is(worker.read("b.txt"), "unstaged\n");
      if (!step.startsWith("removal:")) await worker.capture();
      t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
    }
    await place.repository.close();
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.false(fs.existsSync(`${repo.path}.worktrees`));
    t.deepEqual([repo.state(), repo.damage()], [before, ""]);
    if (!worked) return;

    t.regex(fs.readFileSync(patchPath(place, 1), "utf8"), /the child's commit[\s\S]*the child's work/);
    t.true(fs.existsSync(bundlePath(place, 1)));
    t.deepEqual(
      [worker.leftovers.read("out/report.md"), worker.leftovers.read("run.log")],
      ["the report\n", "the log\n"],
    );
    if (step.startsWith("removal:")) t.is(repo.git("show", `${salvageRefs(place)}/files:stray.txt`), "the stray file");
  });
}

test.serial("after a kill at any step of a spare, the work is saved and the next start leaves no folder", async (t) => {
  const repo = aLargeProject(t);
  for (const step of KILLED_AT.spare) {
    const place = aPlace(t, repo.path);
    t.is(runUntilKilled("killed-spare.js", { place, killAt: step })?.at(-1), step);
    t.deepEqual([await place.recover(), await place.sibling("second").recover()], ["removed", "none"]);
    await place.repository.close();
    await deleteLeftSpares(place.agentDir);
    await sparesDeleted(place.agentDir);
    t.regex(fs.readFileSync(patchPath(place, 1), "utf8"), /the child's work/);
    t.deepEqual([fs.readdirSync(repo.at("..")), repo.worktrees(), repo.damage()], [["project"], [], ""], step);
  }
});

/** Changes that edit a file, and turn a folder into a link and a file into a folder. */
const FILES = { edited: "1\n", "folder/file": "in a folder\n", file: "a file\n" };
const changeEveryKind = (tree) =>
  tree.write({ file: null }).write({ edited: "2\n", folder: link("edited"), "file/inner": "new\n" });

for (const operation of ["apply", "undo"]) {
  test.serial(
    `after a kill at any point of an ${operation}, the next start says so and undo restores all`,
    async (t) => {
      const repo = aRepo(t, FILES);
      fs.chmodSync(repo.at("folder"), 0o700);
      const worker = await aWorker(t, repo);
      await changeEveryKind(worker).capture();
      const before = exactState(repo);
      // At this point the apply is not on record yet, or not any more, and the files agree.
      const offRecord = operation === "apply" ? "update:journalled" : "update:rolled-back";

      await killEverywhere(t, operation, worker, {
        prepare: () => operation === "undo" && apply(worker),
        async check(point) {
          if (point !== offRecord) {
            t.deepEqual(await interrupted(worker), THE_WORKER);
            await failsWith(t, apply(worker), { text: /was interrupted. Run \/crew undo worker/ });
            t.like(await undo(worker), { state: "undone" });
          }
          t.deepEqual(exactState(repo), before, `killed at ${point}`);
          t.deepEqual([await interrupted(worker), await undo(worker)], [[], { state: "nothing" }]);
        },
      });
      t.deepEqual(await interrupted(worker), []);
    },
  );
}

test.serial("half an apply is not refreshed onto", async (t) => {
  const worker = await aResult(t, aRepo(t, { a: "1\n", b: "1\n" }), { a: "2\n", b: "2\n" });
  t.truthy(killedAt("update:changed", "apply", worker));
  await failsWith(t, worker.refresh(), { text: /interrupted. Run \/crew undo worker/ });
});

/** A worker with an edit that is in no result, in a file that a refresh deletes before it writes the successor. */
async function aWorkerBehindARename(t) {
  const repo = aRepo(t, { old: numbered(), other: "1\n" });
  const worker = await aResult(t, repo, { mine: "1\n" });
  worker.write({ old: numbered({ 2: "by hand" }) }).git("add", "old");
  repo.write({ old: null, "new/renamed": numbered(), other: "2\n" });
  return { repo, worker, before: worker.state() };
}

async function assertRefreshed(t, { repo, worker }) {
  t.is(worker.read("new/renamed"), numbered({ 2: "by hand" }));
  t.like(await worker.capture(2), { changed: listed("mine", "new/renamed"), commits: [] });
  prune(repo);
  t.deepEqual(await worker.judge(), { outcome: "removable" });
}

async function recover(t, { place }) {
  t.is(await place.recover(), "ready");
  t.false(fs.existsSync(refreshingFolder(place)));
}

test.serial(
  "after a kill at any point of a refresh, the worktree is wholly on its old base or its new one",
  async (t) => {
    let scene = await aWorkerBehindARename(t);
    const current = {
      get place() {
        return scene.worker.place;
      },
    };
    await killEverywhere(t, "refresh", current, {
      async check(point) {
        await recover(t, scene.worker);
        if (!["refresh:recorded", "refresh:moved"].includes(point))
          return t.deepEqual(scene.worker.state(), scene.before, `killed at ${point}`);
        await assertRefreshed(t, scene);
        scene = await aWorkerBehindARename(t);
      },
    });
    await assertRefreshed(t, scene);
  },
);

test.serial("a recovery that is killed is finished by the next", async (t) => {
  const { worker, before } = await aWorkerBehindARename(t);
  t.truthy(killedAt("refresh:indexed", "refresh", worker));
  for (const point of ["update:changed", "update:written", "update:rolled-back"])
    t.is(killedAt(point, "recover", worker), point);
  await recover(t, worker);
  t.deepEqual(worker.state(), before);
});

test.serial("after a kill at any point of a restore, the worktree is as it was before", async (t) => {
  const worker = await aWorker(t, aRepo(t, FILES));
  const [{ commit }, saved] = [await worker.capture(), worker.files()];
  const before = exactState(changeEveryKind(worker));
  await killEverywhere(t, "restore", worker, {
    commit,
    async check(point) {
      await recover(t, worker);
      t.deepEqual(exactState(worker), before, `killed at ${point}`);
    },
  });
  t.deepEqual(worker.files(), saved);
});

test.serial("an edit to a file that half a restore had written stays, and the worktree can be used", async (t) => {
  const worker = await aWorker(t, aRepo(t, { a: "1\n", b: "1\n" }));
  const { commit } = await worker.capture();
  t.truthy(killedAt("update:changed", "restore", worker.write({ a: "check\n", b: "check\n" }), commit));
  worker.write({ a: "by hand\n" });
  t.regex(fs.readFileSync(await worker.place.leased("takeBack", 1, commit), "utf8"), /^\+by hand$/m);
  t.deepEqual(worker.status(), []);
});

test.serial(
  "after a kill at any point of a rewind, the worktree is at the step or as it was, and both are saved",
  async (t) => {
    const worker = await aWorker(t, aRepo(t, FILES));
    worker.write({ edited: "staged\n" }).git("add", "edited");
    await worker.step("the step");
    const atStep = stateOf(worker);
    worker.commit({ folder: null });
    await worker.write({ edited: "later\n" }).step("later");
    const later = stateOf(worker);

    for (const point of KILLED_AT.rewind) {
      t.is(killedAt(point, "rewind", worker), point);
      await recover(t, worker);
      const rewound = await worker.place.leased("lastRewind");
      if (point === "checkpoint:held") t.deepEqual([stateOf(worker), rewound], [later, undefined]);
      else t.deepEqual([stateOf(worker), rewound.step], [atStep, "the step"], `killed at ${point}`);
      await worker.place.leased("rewind", "later");
      await worker.place.leased("forgetRewind");
      t.deepEqual(stateOf(worker), later);
    }
    t.regex(fs.readFileSync(patchPath(worker.place, 1), "utf8"), /^\+later$/m);

    t.truthy(killedAt("rewind:indexed", "rewind", worker));
    await recover(t, worker.write({ edited: "by hand, after the crash\n" }));
    const { otherPatches } = await worker.place.leased("lastRewind");
    t.regex(fs.readFileSync(otherPatches[0], "utf8"), /^\+by hand, after the crash$/m);
  },
);

const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));

test.serial("half an apply that 0.1.1 left, with no journal, is reported and undone", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n", b: "2\n" });
  const before = exactState(repo);
  t.truthy(killedAt("update:changed", "apply", worker));
  const [{ run, tree, base, checkout, files }] = readJson(applyRecordPath(worker.place)).applications;
  const applications = [{ run, tree, base, checkout, whole: false, files, oldFolders: [], newFolders: [] }];
  fs.writeFileSync(applyRecordPath(worker.place), JSON.stringify({ version: 1, applications, markerLabels: [] }));
  fs.rmSync(join(appliedFolder(worker.place, 1), "journal.json"));

  t.deepEqual(await interrupted(worker), THE_WORKER);
  await failsWith(t, apply(worker), { reason: "interrupted" });
  t.like(await undo(worker), { state: "undone", restored: listed("a") });
  t.deepEqual([exactState(repo), await interrupted(worker)], [before, []]);
});

test.serial(
  "the journal of a refresh that 0.1.1 left is taken back, or finished once its base is on record",
  async (t) => {
    const scene = await aWorkerBehindARename(t);
    const { worker, before } = scene;
    const recoverAsLeftAt = async (point) => {
      t.truthy(killedAt(point, "refresh", worker));
      const file = join(refreshingFolder(worker.place), "journal.json");
      const { oldBase, files, oldFolders, newFolders } = readJson(file);
      fs.writeFileSync(file, JSON.stringify({ version: 1, oldBase, files, oldFolders, newFolders }));
      await recover(t, worker);
    };
    await recoverAsLeftAt("refresh:indexed");
    t.deepEqual(worker.state(), before);
    await recoverAsLeftAt("refresh:recorded");
    await assertRefreshed(t, scene);
  },
);
