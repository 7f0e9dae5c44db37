import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aDiskThatClones } from "../../support/disks.js";
import { aWorker } from "../../support/engine.js";
import { initRepo, inScope } from "../../support/repos.js";

const MEGABYTE = 2 ** 20;

function freeBytes(disk) {
  execFileSync("sync", ["--file-system", disk]);
  const { bavail, bsize } = statfsSync(disk);
  return bavail * bsize;
}

for (const type of ["btrfs", "xfs"]) {
  const check = (await inScope((t) => aDiskThatClones(t, type))) ? test : test.skip;
  check(`on ${type} a worktree shares the checkout's blocks, and an edit in place stays in it`, async (t) => {
    const disk = aDiskThatClones(t, type);
    const data = randomBytes(200_000);
    const files = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`src/${n}.bin`, data]));
    const repo = initRepo(join(disk, "repo"), files);
    const before = freeBytes(disk);

    const worker = await aWorker(t, repo, { worktreeRoot: join(disk, "worktrees") });
    t.true(before - freeBytes(disk) < 5 * MEGABYTE, "20 MB of files take next to no space");
    t.deepEqual(worker.status(), []);

    writeFileSync(worker.at("src/0.bin"), "edited", { flag: "r+" });
    t.true(readFileSync(repo.at("src/0.bin")).equals(data));
    t.deepEqual((await worker.capture()).changed.paths, ["src/0.bin"]);
    t.like(await worker.remove(), { outcome: "removed" });
  });
}
