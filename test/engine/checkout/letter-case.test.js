import { readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { apply, undo } from "../../support/applying.js";
import { aDiskThatIgnoresCase } from "../../support/disks.js";
import { aWorker } from "../../support/engine.js";
import { initRepo, inScope } from "../../support/repos.js";

const check = (await inScope(aDiskThatIgnoresCase)) ? test : test.skip;

for (const [what, others] of Object.entries({ "nothing else": {}, "an ignored file": { "src/build.log": "mine\n" } })) {
  check(`on a disk that ignores case, a folder with ${what} in it is renamed to Src and back`, async (t) => {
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
