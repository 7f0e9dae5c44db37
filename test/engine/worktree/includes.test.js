import { execFileSync } from "node:child_process";
import { existsSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import test from "ava";
import { aWorker, listed } from "../../support/engine.js";
import { aRepo, executable, link, tempFolder, WorkTree } from "../../support/repos.js";

const IGNORING = { ".gitignore": "node_modules\n.env*\nbuild/*\n!build/.keep\n.venv/\n", "build/.keep": "" };
const ignoredIn = (worker) => Object.keys(worker.files()).filter((name) => !(name in IGNORING));

const run = (tree, program, ...args) =>
  execFileSync(program, args, { cwd: tree.path, encoding: "utf8", stdio: "pipe" }).trim();

test("nothing ignored is copied by default, and the missing dependency folders are named", async (t) => {
  const worker = await aWorker(t, aRepo(t, IGNORING).write({ "node_modules/a/index.js": "a\n", ".env": "KEY=1\n" }));
  t.deepEqual(ignoredIn(worker), []);
  t.deepEqual(worker.ready.missingDependencies, ["node_modules"]);
});

test("listed paths are copied where they exist and are ignored, as separate files", async (t) => {
  const repo = aRepo(t, IGNORING).write({
    "node_modules/a/index.js": "a\n",
    "node_modules/a/cli": executable("#!/bin/sh\n"),
    "node_modules/.bin/a": link("../a/cli"),
    ".env": "KEY=1\n",
    ".env.local": "KEY=2\n",
    "build/out.o": "o\n",
  });
  const worker = await aWorker(t, repo, { includes: ["node_modules/", "node_modules/a", "./.env", "absent", "build"] });
  const { ".env.local": _notListed, "build/out.o": _inTrackedFolder, ...expected } = repo.files();
  t.deepEqual(worker.files(), expected);
  t.deepEqual([worker.status(), worker.ready.missingDependencies], [[], []]);
  worker.write({ "node_modules/a/index.js": "edited\n" });
  t.is(repo.read("node_modules/a/index.js"), "a\n");
});

test("an entry may be a glob, or a path inside an ignored folder", async (t) => {
  const files = { ".env": "1", ".env.local": "2", "app/.env": "3", "build/a.o": "4", "node_modules/a/x": "5" };
  const repo = aRepo(t, IGNORING).write({ ...files, "build/a.d": "no", "node_modules/b/x": "no" });
  const worker = await aWorker(t, repo, { includes: ["**/.env*", "build/*.o", "node_modules/a"] });
  t.deepEqual(ignoredIn(worker).sort(), Object.keys(files));
});

for (const rule of ["node_modules/*", "**/node_modules/**"]) {
  test(`a folder whose whole content is ignored by ${rule} counts as ignored`, async (t) => {
    const repo = aRepo(t, { ".gitignore": `${rule}\n` }).write({ "node_modules/a/index.js": "a\n" });
    t.deepEqual((await aWorker(t, repo, { name: "bare" })).ready.missingDependencies, ["node_modules"]);
    const worker = await aWorker(t, repo, { includes: ["node_modules"] });
    t.deepEqual([worker.files(), worker.ready.missingDependencies], [repo.files(), []]);
  });
}

test("a Python environment that ignores its own content is not copied in pieces", async (t) => {
  const repo = aRepo(t, IGNORING).write({
    "tools/env/.gitignore": "*\n",
    "tools/env/pyvenv.cfg": "",
    "tools/env/bin/python": "",
  });
  const worker = await aWorker(t, repo, { includes: ["tools"] });
  t.deepEqual([ignoredIn(worker), worker.ready.skippedEnvironments], [[], ["tools/env"]]);
});

test("a copied secret is private, keeps its permissions, and is deleted with the worktree", async (t) => {
  const repo = aRepo(t, IGNORING).write({ ".env": { content: "KEY=1\n", mode: 0o600 } });
  const worker = await aWorker(t, repo, { includes: [".env"] });
  t.is(statSync(worker.at(".env")).mode & 0o777, 0o600);
  t.is(statSync(worker.place.folder).mode & 0o777, 0o700);
  t.deepEqual((await worker.capture()).notInPatch, listed());
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  t.false(existsSync(worker.leftovers.path));
});

test("a copy that the child changed is named, and set aside at removal", async (t) => {
  const repo = aRepo(t, IGNORING).write({ ".env": "KEY=1\n", "build/data/a": "a\n", "build/data/b": "b\n" });
  const worker = await aWorker(t, repo, { includes: [".env", "build/data"] });
  worker.write({ ".env": "KEY=2\n", "build/data/b": "B\n", "build/data/c": "c\n" });
  t.deepEqual((await worker.capture()).notInPatch, listed(".env", "build/data/b", "build/data/c"));
  t.like(await worker.remove(), { outcome: "removed" });
  t.like(worker.leftovers.files(), {
    ".env": 'file "KEY=2\\n"',
    "build/data/b": 'file "B\\n"',
    "build/data/c": 'file "c\\n"',
  });
});

const UNCOVERING = {
  "empties .gitignore": (worker) => worker.write({ ".gitignore": "" }),
  "stages them by force": (worker) => worker.git("add", "--force", "."),
};

for (const [name, uncover] of Object.entries(UNCOVERING)) {
  test(`copies stay out of the patch when the child ${name}`, async (t) => {
    const repo = aRepo(t, IGNORING).write({ ".env": "KEY=1\n", "node_modules/a/index.js": "a\n" });
    const worker = await aWorker(t, repo, { includes: [".env", "node_modules"] });
    uncover(worker.write({ "node_modules/b/index.js": "installed later\n" }));
    const { commit } = await worker.capture();
    t.is(repo.git("ls-tree", "-r", "--name-only", commit), ".gitignore\nbuild/.keep");
  });
}

test("an absolute link into the checkout is aimed at the worktree, and other links stay", async (t) => {
  const repo = aRepo(t, { ...IGNORING, "packages/a/index.js": "a\n" });
  repo.write({
    "node_modules/inside": link(repo.at("packages/a")),
    "node_modules/top": link(repo.path),
    "node_modules/neighbour": link(`${repo.path}-other/a`),
  });
  const worker = await aWorker(t, repo, { includes: ["node_modules"] });
  t.is(realpathSync(worker.at("node_modules/inside")), worker.at("packages/a"));
  t.is(realpathSync(worker.at("node_modules/top")), worker.path);
  t.is(readlinkSync(worker.at("node_modules/neighbour")), `${repo.path}-other/a`);
});

test("an entry never reaches through a link to write outside the worktree", async (t) => {
  const outside = new WorkTree(tempFolder(t)).write({ ".env": "outside\n" });
  const repo = aRepo(t, { ...IGNORING, shared: link(outside.path) });
  const { ctimeMs } = statSync(outside.at(".env"));
  const worker = await aWorker(t, repo, { includes: ["shared/.env", "*/.env"] });
  t.like(await worker.remove(), { outcome: "removed" });
  t.is(statSync(outside.at(".env")).ctimeMs, ctimeMs);
});

test("in a pnpm workspace, the worker's tests run the worker's code", async (t) => {
  const pnpm = fileURLToPath(new URL("../../../node_modules/.bin/pnpm", import.meta.url));
  const repo = aRepo(t, {
    ".gitignore": "node_modules\n",
    "package.json": JSON.stringify({ name: "root", private: true }),
    "pnpm-workspace.yaml": "packages: [packages/*]\n",
    "packages/lib/package.json": JSON.stringify({ name: "lib", version: "1.0.0", bin: { whose: "cli.js" } }),
    "packages/lib/index.js": 'module.exports = "checkout";\n',
    "packages/lib/cli.js": executable('#!/usr/bin/env node\nconsole.log(require("./index.js"));\n'),
    "packages/app/package.json": JSON.stringify({
      name: "app",
      dependencies: { lib: "workspace:*" },
      scripts: { test: "node test.js && whose" },
    }),
    "packages/app/test.js": 'console.log(require("lib"));\n',
  });
  run(repo, pnpm, "install", "--offline", "--store-dir", tempFolder(t));
  const before = repo.state();
  const worker = await aWorker(t, repo, { includes: ["node_modules"] });
  worker.write({ "packages/lib/index.js": 'module.exports = "worker";\n' });
  t.is(run(worker, pnpm, "--silent", "--dir", "packages/app", "test"), "worker\nworker");
  t.like(await worker.capture(), { changed: listed("packages/lib/index.js"), notInPatch: listed() });
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  t.deepEqual(repo.state(), before);
});

// The smallest build backend that can make an editable install, so that pip needs no network.
const EDITABLE_BACKEND = `
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name = "app-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return name
`;

function installEditable(tree) {
  const pip = run(
    tree,
    "python3",
    "-c",
    "import ensurepip, glob, sysconfig; print(glob.glob((sysconfig.get_config_var('WHEEL_PKG_DIR') or ensurepip.__path__[0] + '/_bundled') + '/pip-*.whl')[0])",
  );
  run(tree, "python3", "-m", "venv", "--without-pip", ".venv");
  run(tree, ".venv/bin/python", `${pip}/pip`, "install", "--no-index", "--no-build-isolation", "--editable", ".");
}

test("a Python environment with an editable install is not copied, and one made by setup runs the worker's code", async (t) => {
  const repo = aRepo(t, {
    ".gitignore": ".venv/\n__pycache__/\n",
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": EDITABLE_BACKEND,
    "src/app.py": 'print("checkout")\n',
  });
  installEditable(repo);
  const worker = await aWorker(t, repo, { includes: [".venv"] });
  t.false(worker.has(".venv"));
  t.deepEqual(worker.ready.skippedEnvironments, [".venv"]);

  installEditable(worker.write({ "src/app.py": 'print("worker")\n' }));
  t.is(run(worker, ".venv/bin/python", "-m", "app"), "worker");
  t.is(run(repo, ".venv/bin/python", "-m", "app"), "checkout");
  t.like(await worker.capture(), { changed: listed("src/app.py"), notInPatch: listed() });
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
});

test("a Python environment is not copied as part of a larger folder, nor through a link", async (t) => {
  const repo = aRepo(t, { ".gitignore": "tools/\nvenv\n" });
  repo.write({ "tools/run.sh": "x\n", "tools/env/pyvenv.cfg": "home = /usr/bin\n", venv: link(repo.at("tools/env")) });
  const worker = await aWorker(t, repo, { includes: ["tools", "venv"] });
  t.deepEqual(Object.keys(worker.files()).sort(), [".gitignore", "tools/run.sh"]);
  t.deepEqual(worker.ready.skippedEnvironments.toSorted(), ["tools/env", "venv"]);
});
