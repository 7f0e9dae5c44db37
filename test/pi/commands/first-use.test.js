import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { delimiter, dirname, join, relative, resolve } from "node:path";
import test from "ava";
import { ROOT } from "../../../scripts/scripted/home.ts";
import { call, held, startPi } from "../../support/pi.js";
import { aRepo, executable, tempFolder, WorkTree } from "../../support/repos.js";

/** The files and packages that loading `file` loads. */
function staticImports(file, found = new Set()) {
  for (const [, specifier] of readFileSync(file, "utf8").matchAll(
    /^(?:import|export) (?!type )[^;]*?from "(.+)";$/gm,
  )) {
    const isFile = specifier.startsWith(".");
    const name = isFile ? relative(ROOT, resolve(dirname(file), specifier)) : specifier;
    if (found.has(name)) continue;
    found.add(name);
    if (isFile) staticImports(join(ROOT, name), found);
  }
  return found;
}

test("starting Pi loads neither our libraries, nor the crew, the engine or the screens", (t) => {
  const loaded = [...staticImports(join(ROOT, "extensions/pi-crews.ts"))];
  t.true(loaded.includes("src/pi/commands/schemas.ts"));
  const heavy =
    /^(yaml|p-queue|valibot|nodegit|src\/engine\/(git|worktree|index)|src\/crew\/crew|src\/ui\/.*(panel|screen))/;
  t.deepEqual(
    loaded.filter((name) => heavy.test(name)),
    [],
  );
});

test("git first runs when the parent starts to write a spawn_agent call", async (t) => {
  const realGit = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
  const bin = new WorkTree(tempFolder(t));
  bin.write({ git: executable(`#!/bin/sh\ntouch '${bin.at("ran")}'\nexec '${realGit}' "$@"\n`) });
  const { pi } = await startPi(t, { cwd: aRepo(t).path, env: { PATH: bin.path + delimiter + process.env.PATH } });
  await pi.prompt("Hello.", call("read", { path: "README.md" }), "Read it.");
  t.false(bin.has("ran"));

  const stillWriting = held("");
  const turn = pi.prompt("Delegate.", [
    call("spawn_agent", { tasks: [{ agent: "scout", task: "Look." }] }),
    stillWriting,
  ]);
  await pi.send("bash", { command: `until [ -e '${bin.at("ran")}' ]; do sleep 0.05; done`, excludeFromContext: true });
  stillWriting.release();
  t.is((await turn).results[0].details.results[0].status, "completed");
});
