// The settings by which git adapts to a disk.
import { chmodSync, renameSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aDiskThatIgnoresCase } from "../../support/disks.js";
import { aPlace, aWorker } from "../../support/engine.js";
import { aRepo, executable, initRepo, inScope, lines } from "../../support/repos.js";

const DISKS = {
  "under core.ignoreCase": (t) => aRepo(t, { ".gitignore": "" }, { config: { "core.ignoreCase": true } }),
  "on a disk that ignores case": (t) => {
    const disk = aDiskThatIgnoresCase(t);
    return disk && initRepo(join(disk, "repo"), { ".gitignore": "" });
  },
};

for (const [where, makeRepo] of Object.entries(DISKS)) {
  const check = (await inScope(makeRepo)) ? test : test.skip;
  check(`${where}, a tracked file whose letter case changed stays in the worktree and its base`, async (t) => {
    const repo = makeRepo(t);
    repo.commit({ "src/made.log": "1\n", "src/out/run": executable("2\n"), "src/test.pem": "3\n", "top.log": "4\n" });
    repo.git("update-index", "--chmod=+x", "src/out/run");
    repo.write({ ".gitignore": "*.log\nout\n", "src/new.log": "5\n", "src/out/new": "6\n", "src/new.pem": "7\n" });
    for (const [from, to] of Object.entries({ src: "Src", "top.log": "TOP.log" })) {
      renameSync(repo.at(from), repo.at("between"));
      renameSync(repo.at("between"), repo.at(to));
    }

    const worker = await aWorker(t, repo);
    const tracked = [".gitignore", "Src/made.log", "Src/out/run", "Src/test.pem", "TOP.log"];
    t.deepEqual(lines(worker.git("ls-tree", "-r", "--name-only", "HEAD")), tracked);
    t.deepEqual(
      [...tracked, "Src/new.log", "Src/out/new"].filter((path) => worker.has(path)),
      tracked,
    );
    t.regex(worker.git("ls-tree", "HEAD", "Src/out/run"), /^100755 /);
    t.deepEqual(worker.ready.secrets, ["Src/new.pem"]);
  });
}

for (const [trusted, paths] of [
  [true, ["edited", "indexed", "run"]],
  [false, ["edited", "run"]],
]) {
  test(`with core.trustctime=${trusted}, a new change time alone is ${trusted ? "a" : "no"} source change`, async (t) => {
    const repo = aRepo(t, { edited: "1\n", indexed: "2\n", run: "3\n" }, { config: { "core.trustctime": trusted } });
    const { checkout } = aPlace(t, repo.path).repository;
    // It returns only once the clock of the file system has moved on.
    await checkout.snapshot();
    const watch = checkout.watch();
    await watch.started;
    repo.write({ edited: "4\n" });
    chmodSync(repo.at("indexed"), 0o644);
    chmodSync(repo.at("run"), 0o755);
    t.deepEqual((await watch.finish()).sourceChanges.paths.toSorted(), paths);
  });
}
