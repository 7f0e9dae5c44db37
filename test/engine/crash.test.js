// After a kill at any step, the checkout is untouched, the next start finishes or undoes the step, and no work is gone.
import { spawnSync } from "node:child_process";
import { existsSync, globSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import test from "ava";
import { bundlePath, patchPath, salvageRefs } from "../../src/engine/storage.ts";
import { finishDeleting } from "../../src/engine/working-copy/copy/trash.ts";
import { recoverWorktree } from "../../src/engine/worktree/removal/recovery.ts";
import { aPlace, NO_TRACES, startWorker, tracesOf, Worker } from "../support/engine.js";
import { aRepo, lines } from "../support/repos.js";

const fromHere = (path) => fileURLToPath(new URL(path, import.meta.url));

// Read from the source, so that a new step cannot go without a test.
const STEPS = globSync(fromHere("../../src/engine/**/*.ts")).flatMap(
  (file) =>
    readFileSync(file, "utf8").match(/(?<=reached\(")(snapshot|reservation|worktree|capture|removal):[^"]+/g) ?? [],
);

function aBusyCheckout(t) {
  const repo = aRepo(t, { ".gitignore": "out/\n*.log\n", "a.txt": "a\n", "b.txt": "b\n" });
  repo.write({ "a.txt": "stashed\n" }).git("stash");
  repo.write({ "a.txt": "staged\n" }).git("add", "a.txt");
  return repo.write({ "b.txt": "unstaged\n", "c.txt": "untracked\n" });
}

function killAt(t, step, place) {
  const program = [fromHere("../support/worktree-life.js"), JSON.stringify({ place, killAt: step })];
  const { signal, stdout, stderr } = spawnSync(process.execPath, program, { encoding: "utf8" });
  t.is(signal, "SIGKILL", stderr);
  return lines(stdout);
}

test("the steps of every operation are found", (t) => {
  const operations = new Set(STEPS.map((step) => step.split(":")[0]));
  t.deepEqual([...operations].sort(), ["capture", "removal", "reservation", "snapshot", "worktree"]);
});

for (const step of STEPS) {
  test.serial(`a kill at ${step} loses nothing and leaves nothing stuck`, async (t) => {
    const repo = aBusyCheckout(t);
    const before = repo.state();
    const place = aPlace(t, repo.path);
    const worked = killAt(t, step, place).includes("worked");
    t.deepEqual(repo.state(), before);

    const state = await recoverWorktree(place);
    const worker = new Worker(place);
    if (state === "none") {
      t.false(worked);
      t.deepEqual(tracesOf(repo, place), NO_TRACES);
      await startWorker(place);
    }
    if (state !== "removed") {
      t.is(worker.read("b.txt"), "unstaged\n");
      if (!step.startsWith("removal:")) await worker.capture();
      t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
    }
    await finishDeleting();
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.deepEqual(
      readdirSync(place.folder).filter((name) => name.startsWith("worktree")),
      ["worktree.json"],
    );
    t.deepEqual([repo.state(), repo.damage()], [before, ""]);
    if (!worked) return;

    t.regex(readFileSync(patchPath(place, 1), "utf8"), /the child's commit[\s\S]*the child's work/);
    t.true(existsSync(bundlePath(place, 1)));
    t.deepEqual(
      [worker.leftovers.read("out/report.md"), worker.leftovers.read("run.log")],
      ["the report\n", "the log\n"],
    );
    if (step.startsWith("removal:")) t.is(repo.git("show", `${salvageRefs(place)}/files:stray.txt`), "the stray file");
  });
}
