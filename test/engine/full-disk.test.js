// On a small file system in memory, where this user may mount one.
import { existsSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aPlace, atStep, failsWith, NO_TRACES, startWorker, tracesOf, withVariables } from "../support/engine.js";
import { aRepo, initRepo, inScope } from "../support/repos.js";
import { aSmallDisk, DISK_BYTES } from "../support/small-disk.js";

const PROJECT = { ".gitignore": "out/\n", "a.txt": "a\n" };

const check = (await inScope(aSmallDisk)) ? test.serial : test.serial.skip;

/** The repository and the records share the disk, as they do for most people. */
function aProjectOn(t, disk) {
  const repo = initRepo(join(disk.path, "project"), PROJECT).write({ "a.txt": "dirty\n" });
  return { repo, place: aPlace(t, repo.path, { agentDir: join(disk.path, "agent") }) };
}

check("worktrees that would not fit are refused before anything is made", async (t) => {
  const repo = aRepo(t, { "large.bin": Buffer.alloc(2 * DISK_BYTES) });
  const place = aPlace(t, repo.path, { worktreeRoot: aSmallDisk(t).path });
  await failsWith(t, startWorker(place), { code: "LIMIT_EXCEEDED", reason: "no-room", text: /free/ });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
});

function aProjectWithDependencies(t) {
  const { repo, place } = aProjectOn(t, aSmallDisk(t));
  repo.write({ ".gitignore": "node_modules\nvendor\n", "vendor/a": "a\n", "app/node_modules/a": "a\n" });
  return { repo, place };
}

check("dependencies that would not fit are left out and named, unless they were listed", async (t) => {
  const { repo, place } = aProjectWithDependencies(t);
  repo.write({ "node_modules/large": Buffer.alloc(DISK_BYTES / 2) });
  await failsWith(t, startWorker(place, { includes: ["node_modules"] }), {
    code: "LIMIT_EXCEEDED",
    text: /"node_modules" needs 2 MiB, and the disk of .* has 1 MiB free/,
  });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);

  const worker = await startWorker(place);
  const modules = ["app/node_modules", "node_modules"];
  t.deepEqual([worker.ready.didNotFit, worker.ready.missingDependencies], [modules, modules]);
  t.true(worker.has("vendor/a"));
});

check("dependencies are left out whole when the disk fills while they are copied", async (t) => {
  const { repo, place } = aProjectWithDependencies(t);
  repo.write({ "node_modules/large": Buffer.alloc(DISK_BYTES / 4) });
  atStep(t, "worktree:listed", () => repo.write({ "../download": Buffer.alloc(DISK_BYTES / 2) }));
  const worker = await startWorker(place);
  t.deepEqual(worker.ready.didNotFit, ["app/node_modules", "node_modules"]);
  t.deepEqual(Object.keys(worker.files()).sort(), [".gitignore", "a.txt", "vendor/a"]);
});

for (const step of [
  "snapshot:scanned",
  "snapshot:committed",
  "reservation:held",
  "worktree:registered",
  "worktree:filled",
]) {
  check(`a disk that fills at ${step} is named as the cause, and nothing is left`, async (t) => {
    const disk = aSmallDisk(t);
    const { repo, place } = aProjectOn(t, disk);
    const before = repo.state();
    atStep(t, step, disk.fill);
    await failsWith(t, startWorker(place), { code: "WORKSPACE_UNAVAILABLE", text: /Free some disk space/ });
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.false(existsSync(place.folder));
    disk.free();
    t.is((await startWorker(place)).read("a.txt"), "dirty\n");
    t.deepEqual([repo.state(), repo.damage()], [before, ""]);
  });
}

for (const store of ["libgit2", "git"]) {
  for (const step of ["capture:hashed", "capture:committed", "capture:recorded"]) {
    check(`${store}: when the disk fills at ${step}, the work stays and can be captured later`, (t) =>
      withVariables({ PI_CREWS_STORE: store }, async () => {
        const disk = aSmallDisk(t);
        const { repo, place } = aProjectOn(t, disk);
        const worker = (await startWorker(place)).write({ "work.txt": "work\n" });
        atStep(t, step, disk.fill);
        await failsWith(t, worker.capture(), { text: /still in its worktree[\s\S]*Free some disk space/ });
        disk.free();
        const { ref } = await worker.capture();
        t.deepEqual([repo.git("show", `${ref}:work.txt`), repo.damage()], ["work", ""]);
      }),
    );
  }
}

for (const step of ["removal:proved", "removal:begun", "removal:unregistered"]) {
  check(`when the disk fills at ${step}, nothing is lost and the removal can be finished`, async (t) => {
    const disk = aSmallDisk(t);
    const { repo, place } = aProjectOn(t, disk);
    const worker = await startWorker(place);
    const { patchPath } = await worker.write({ "work.txt": "work\n", "out/report.md": "report\n" }).capture();
    atStep(t, step, disk.fill);
    // Deleting may free enough room for the removal to end.
    await worker.remove().catch((error) => t.is(error.reason, "disk-full"));
    await worker.repository.close();
    disk.free();
    if ((await place.recover()) === "ready") t.like(await worker.remove(), { outcome: "removed" });
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.is(worker.leftovers.read("out/report.md"), "report\n");
    repo.git("apply", patchPath);
    t.is(repo.read("work.txt"), "work\n");
  });
}
