// The package managers are real, and install from files.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { listed } from "../../support/engine.js";
import { startPi } from "../../support/pi.js";
import { aRepo, executable, tempFolder, WorkTree } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

const PNPM = join(import.meta.dirname, "../../../node_modules/.bin/pnpm");
const NPM_INSTALL = "npm install --offline --no-audit --no-package-lock";

function aNodeProject(t) {
  const manifest = { name: "dep", version: "1.0.0", bin: "index.js" };
  const source = new WorkTree(tempFolder(t)).write({
    "package/package.json": JSON.stringify(manifest),
    "package/index.js": "#!/usr/bin/env node\n",
  });
  execFileSync("tar", ["czf", "dep.tgz", "package"], { cwd: source.path });
  return aRepo(t, {
    ".gitignore": "node_modules\n",
    "dep.tgz": readFileSync(source.at("dep.tgz")),
    "package.json": JSON.stringify({ dependencies: { dep: "file:dep.tgz" } }),
    "pnpm-workspace.yaml": "packages: [app]\n",
    "app/package.json": JSON.stringify({ name: "app", dependencies: { dep: "file:../dep.tgz" } }),
  });
}

/** Holds that exactly these paths of a worker are named, and that the removal keeps them and nothing else. */
async function keepsOnly(t, pi, { name, tree, artifacts }, ...paths) {
  t.deepEqual({ name, ...artifacts.notInPatch }, { name, ...listed(...paths) });
  const work = Object.entries(tree.files()).filter(([file]) => paths.some((path) => file.startsWith(path)));
  t.regex(await pi.command(`/crew remove ${name}`), /^removed/);
  const leftovers = join(artifacts.patchPath, "../../../leftovers");
  t.deepEqual(existsSync(leftovers) ? new WorkTree(leftovers).files() : {}, Object.fromEntries(work));
}

test("what npm or pnpm installed is deleted, and what was written there afterwards is kept", async (t) => {
  const { pi } = await startPi(t, { cwd: aNodeProject(t).path });
  const pnpm = `${PNPM} install --offline --store-dir ${tempFolder(t)}`;
  const cache = "mkdir -p node_modules/.cache/tool && echo x > node_modules/.cache/tool/entry";
  const fix = "echo fix > fixed && mv fixed node_modules/dep/index.js";
  const first = await runWorkers(pi, {
    npm: `${NPM_INSTALL} && ${cache}`,
    pnpm,
    fixed: `${NPM_INSTALL} && ${fix} && mkdir node_modules/own && echo x > node_modules/own/index.js`,
    uninstalled: "mkdir -p node_modules/dep && echo fix > node_modules/dep/index.js",
  });
  // This one links the same files of the store again.
  const { later } = await runWorkers(pi, { later: `${pnpm} && ${fix}` });
  for (const { tree } of [first.npm, first.pnpm]) t.true(tree.has("node_modules/.bin/dep"));

  await keepsOnly(t, pi, first.npm);
  await keepsOnly(t, pi, first.pnpm);
  await keepsOnly(t, pi, first.fixed, "node_modules/dep/index.js", "node_modules/own/");
  await keepsOnly(t, pi, first.uninstalled, "node_modules/");
  await keepsOnly(t, pi, later, "node_modules/.pnpm/dep@file+dep.tgz/node_modules/dep/index.js");
});

test("a fix in a copied node_modules is kept, and an install over the copy is not", async (t) => {
  const repo = aNodeProject(t).write({ "node_modules/old/index.js": "1\n", "node_modules/old/other.js": "2\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const commands = { fixed: "echo fix >> node_modules/old/index.js", installed: NPM_INSTALL };
  const { fixed, installed } = await runWorkers(pi, commands);
  t.true(installed.tree.has("node_modules/dep/index.js"));
  await keepsOnly(t, pi, fixed, "node_modules/old/index.js");
  await keepsOnly(t, pi, installed);
});

test("what pip installed is deleted, and whatever else lies in a virtual environment is kept", async (t) => {
  const { pi } = await startPi(t, { cwd: aRepo(t, { ".gitignore": ".venv/\n" }).path });
  const { w } = await runWorkers(pi, {
    w: [
      "mkdir -p .venv/bin .venv/notes",
      "echo early > .venv/bin/mine.sh",
      "echo plan > .venv/notes/plan.md",
      // This has pip install itself.
      "python3 -m venv .venv",
      "touch .venv/CACHEDIR.TAG",
      "echo '# fix' >> .venv/lib/*/site-packages/pip/__init__.py",
    ].join(" && "),
  });
  const fixed = Object.keys(w.tree.files()).find((path) => path.endsWith("/site-packages/pip/__init__.py"));
  await keepsOnly(t, pi, w, ".venv/bin/mine.sh", fixed, ".venv/notes/");
});

test("what setup put into node_modules counts as installed, whichever tool did it", async (t) => {
  const setup = "mkdir -p node_modules/dep && touch node_modules/dep/a.js node_modules/dep/b.js";
  const files = { "agents/builder.md": `---\nisolation: worktree\nsetup: ${setup}\n---\nWork.` };
  const { pi } = await startPi(t, { cwd: aNodeProject(t).write({ "node_modules/old/index.js": "1\n" }).path, files });
  const { w } = await runWorkers(pi, { w: "echo fix > node_modules/dep/a.js" }, "builder");
  t.false(w.tree.has("node_modules/old"), "An agent with a setup command gets no copies.");
  await keepsOnly(t, pi, w, "node_modules/dep/a.js");
});

test("a worker with no settings passes the checkout's tests and runs its hooks, and one with an empty list lacks the modules", async (t) => {
  const repo = aRepo(t, { ".gitignore": "node_modules\n", "test.js": 'require("dep");\n' });
  const hook = executable("#!/bin/sh\nnode test.js && touch passed\n");
  repo.write({ "node_modules/dep/index.js": "", ".husky/_/.gitignore": "*\n", ".husky/_/pre-commit": hook });
  repo.config({ "core.hooksPath": ".husky/_" });
  const files = { "agents/bare.md": "---\nisolation: worktree\nworktreeIncludes: []\n---\nWork." };
  const { pi } = await startPi(t, { cwd: repo.path, files });
  const commit = "git commit --allow-empty --message Work";
  const { w } = await runWorkers(pi, { w: commit });
  t.like(w.artifacts, { changed: listed("passed"), commits: [{ subject: "Work" }] });
  await keepsOnly(t, pi, w);
  const { bare } = await runWorkers(pi, { bare: commit }, "bare");
  t.deepEqual([bare.artifacts.commits, bare.tree.has("node_modules")], [[], false]);
});
