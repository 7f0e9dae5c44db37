// Runs the commands of docs/worktrees.md as they are written, from a subfolder and under settings that spoil `git diff`.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import test from "ava";
import { aWorker } from "../support/engine.js";
import { aRepo } from "../support/repos.js";

const PAGE = readFileSync(new URL("../../docs/worktrees.md", import.meta.url), "utf8");

test("every recipe on the page about worktrees does what its heading says", async (t) => {
  const recipes = new Map([...PAGE.matchAll(/^### (.+)\n\n```sh\n([^`]+)```/gm)].map((match) => match.slice(1)));
  t.is(recipes.size, PAGE.split("```sh").length - 1);

  const repo = aRepo(t, { ".gitattributes": "* diff=custom\n", "src/app.js": "start\n" }).write({ "dirty.txt": "x\n" });
  repo.config({
    "diff.external": "false",
    "diff.custom.textconv": "rev",
    "diff.noprefix": true,
    "diff.relative": true,
    "color.ui": "always",
    "apply.whitespace": "error",
  });
  const worker = await aWorker(t, repo);
  const run = (heading) => {
    const env = { ...process.env, id: "session/worker", child: worker.place.folder, GIT_EXTERNAL_DIFF: "false" };
    const output = execFileSync("sh", ["-ec", recipes.get(heading)], { cwd: repo.at("src"), env, stdio: "pipe" });
    recipes.delete(heading);
    return output.toString();
  };

  await worker.write({ "src/app.js": "first run \n", "top.bin": Buffer.from([0, 1]) }).capture(1);
  t.regex(run("Inspect a result"), /Do the work[\s\S]*top\.bin[\s\S]*first run/);
  run("Apply a patch");
  t.deepEqual(repo.files(), worker.files());

  const commit = worker.commit({ "src/app.js": "second run \n", "top.bin": Buffer.from([0, 2]) });
  const { patchPath } = await worker.capture(2);
  run("Apply only what a later run added");
  t.deepEqual(repo.files(), worker.files());

  const patch = readFileSync(patchPath, "utf8");
  rmSync(patchPath);
  run("Write a lost patch again");
  t.is(readFileSync(patchPath, "utf8"), patch);

  t.like(await worker.write({ "notes.txt": "stray\n" }).remove({ salvage: true }), { outcome: "removed" });
  repo.git("gc", "--quiet", "--prune=now");
  t.regex(run("Recover salvaged work"), /worker\/files/);
  t.is(repo.read("notes.txt"), "stray\n");
  run("Delete salvaged work");
  t.deepEqual(repo.refs(), ["refs/heads/main"]);

  repo.git("gc", "--quiet", "--prune=now");
  run("Get a child's commits after the removal");
  t.is(repo.git("rev-parse", "recovered"), commit);
  t.deepEqual([...recipes.keys()], []);
});
