import fs, { readdirSync, renameSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import test from "ava";
import { apply, undo } from "../../support/applying.js";
import { aDiskThatIgnoresCase } from "../../support/disks.js";
import { aWorker } from "../../support/engine.js";
import { initRepo, inScope } from "../../support/repos.js";

const check = (await inScope(aDiskThatIgnoresCase)) ? test.serial : test.serial.skip;

/** Has a rename that changes only letter case succeed and do nothing, as on some file systems. */
function skipRenamesOfCase(t) {
  const rename = fs.renameSync;
  fs.renameSync = (from, to) => `${from}`.toLowerCase() === `${to}`.toLowerCase() || rename(from, to);
  syncBuiltinESMExports();
  t.teardown(() => {
    fs.renameSync = rename;
    syncBuiltinESMExports();
  });
}

const IGNORED = { "src/build.log": "mine\n" };

for (const [what, others, prepare] of [
  ["a folder with nothing else in it", {}],
  ["a folder with an ignored file in it", IGNORED],
  ["a folder that ignores a plain rename", IGNORED, skipRenamesOfCase],
]) {
  check(`on a disk that ignores case, ${what} is renamed to Src and back`, async (t) => {
    prepare?.(t);
    const files = { ".gitignore": "*.log\n", "src/a": "a\n", "src/deep/b": "b\n" };
    const repo = initRepo(join(aDiskThatIgnoresCase(t), "repo"), files);
    repo.write(others);
    const worker = await aWorker(t, repo);
    renameSync(worker.at("src"), worker.at("between"));
    renameSync(worker.at("between"), worker.at("Src"));
    await worker.write({ "Src/a": "A\n" }).capture();
    const folders = () => readdirSync(repo.at(".")).filter((name) => /^src$/i.test(name));

    t.like(await apply(worker), { state: "applied" });
    t.deepEqual([folders(), repo.read("Src/a"), repo.read("Src/deep/b")], [["Src"], "A\n", "b\n"]);
    t.like(await apply(worker), { state: "already_applied" });
    t.like(await undo(worker), { state: "undone" });
    t.deepEqual(folders(), ["src"]);
    for (const [path, text] of Object.entries({ ...files, ...others })) t.is(repo.read(path), text);
  });
}
