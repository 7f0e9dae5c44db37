import { join } from "node:path";
import test from "ava";
import { aDiskThatLosesPower } from "../../support/disks.js";
import { aWorker } from "../../support/engine.js";
import { resultRef } from "../../support/records.js";
import { initRepo, inScope, WorkTree } from "../../support/repos.js";

const check = process.env.PI_CREWS_STORE !== "git" && (await inScope(aDiskThatLosesPower)) ? test : test.skip;

check("a result's ref that libgit2 wrote outlasts a power cut", async (t) => {
  const disk = aDiskThatLosesPower(t);
  const repo = initRepo(join(disk.path, "repo"), { a: "1\n" });
  const worker = await aWorker(t, repo);
  t.is((await worker.repository.objectStore()).kind, "libgit2");
  disk.flush();
  await worker.write({ a: "2\n" }).capture();
  const ref = resultRef(worker.place, 1);
  t.is(new WorkTree(disk.afterPowerCut()).read(`repo/.git/${ref}`).trim(), repo.git("rev-parse", ref));
});
