// An apply that the disk stops, on a small file system in memory where this user may mount one.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { apply, aResult, exactState, undo } from "../../support/applying.js";
import { atStep, failsWith } from "../../support/engine.js";
import { appliedFolder } from "../../support/records.js";
import { initRepo, inScope } from "../../support/repos.js";
import { aSmallDisk } from "../../support/small-disk.js";

const check = (await inScope(aSmallDisk)) ? test.serial : test.serial.skip;

/** The repository and the records share the disk, as they do for most people. */
async function aResultOn(t, disk) {
  const repo = initRepo(join(disk.path, "project"), { a: "1\n", gone: "1\n", "sub/b": "1\n" });
  const files = { a: "2\n", gone: null, "new/c": "2\n".repeat(9000), "sub/b": "2\n" };
  return { repo, worker: await aResult(t, repo, files, { agentDir: join(disk.path, "agent") }) };
}

for (const step of ["snapshot:hashed", "apply:recorded", "update:changed", "update:drafted"]) {
  check(`when the disk fills at ${step}, the answer tells the state of the checkout and the way on`, async (t) => {
    const disk = aSmallDisk(t);
    const { repo, worker } = await aResultOn(t, disk);
    const before = exactState(repo);
    atStep(t, step, disk.fill);
    const message = await failsWith(t, apply(worker), { code: "WORKSPACE_UNAVAILABLE", text: /Free some/ });
    disk.free();
    if (/^(Nothing was written|The checkout is as it was)/.test(message)) t.deepEqual(exactState(repo), before);
    if (message.includes("/crew undo worker")) await undo(worker);
    t.deepEqual(exactState(repo), before);
    t.false(existsSync(appliedFolder(worker.place, 1)));
    t.like(await apply(worker), { state: "applied" });
    t.deepEqual(repo.files(), worker.files());
  });
}

check("an apply that has written every file needs no more space to finish", async (t) => {
  const disk = aSmallDisk(t);
  const { repo, worker } = await aResultOn(t, disk);
  const before = exactState(repo);
  atStep(t, "update:written", disk.fill);
  t.like(await apply(worker), { state: "applied" });
  disk.free();
  t.deepEqual([repo.files(), await worker.recordedWork()], [worker.files(), "applied"]);
  await undo(worker);
  t.deepEqual(exactState(repo), before);
});

check("an undo that fills the disk halfway can be run again", async (t) => {
  const disk = aSmallDisk(t);
  const { repo, worker } = await aResultOn(t, disk);
  const before = exactState(repo);
  await apply(worker);
  atStep(t, "update:changed", disk.fill);
  await failsWith(t, undo(worker), { text: /not finished.*Free some disk space/ });
  disk.free();
  await undo(worker);
  t.deepEqual(exactState(repo), before);
});

check("a folder that cannot be written is named, and the other writes are taken back", async (t) => {
  const { repo, worker } = await aResultOn(t, aSmallDisk(t));
  const before = exactState(repo);
  // Permissions would not stop root, and only root comes this far.
  t.is(spawnSync("mount", ["--bind", "-o", "ro", repo.at("sub"), repo.at("sub")]).status, 0);
  await failsWith(t, apply(worker), { text: /^The checkout is as it was.*sub\// });
  t.deepEqual(exactState(repo), before);
  t.like(await undo(worker), { state: "nothing" });
});
