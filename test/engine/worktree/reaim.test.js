// Copied dependencies run the worktree's code. The package managers are real, and install from files.
import { execFileSync } from "node:child_process";
import { existsSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { reaim } from "../../../src/engine/worktree/creation/reaim.ts";
import { aWorker, listed } from "../../support/engine.js";
import { aRepo, executable, link, tempFolder, WorkTree } from "../../support/repos.js";

const PNPM = join(import.meta.dirname, "../../../node_modules/.bin/pnpm");

const run = (tree, program, ...args) =>
  execFileSync(program, args, { cwd: tree.path, encoding: "utf8", stdio: "pipe" }).trim();

/** The files and links that hold this path, apart from compiled Python, whose paths Python corrects as it loads. */
const naming = (tree, { path }) =>
  Object.entries(tree.files()).flatMap(([name, kind]) => {
    const held = kind.startsWith("link") ? readlinkSync(tree.at(name)) : tree.read(name);
    return !name.endsWith(".pyc") && new RegExp(`${path}(?![\\w.-])`).test(held) ? name : [];
  });

test("in a pnpm workspace, the worker's tests run the worker's code, and their caches are no leftovers", async (t) => {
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
      scripts: { test: "node test.js && whose && mkdir node_modules/.vite && date > node_modules/.vite/results.json" },
    }),
    "packages/app/test.js": 'console.log(require("lib"));\n',
  });
  run(repo, PNPM, "install", "--offline", "--store-dir", tempFolder(t));
  t.true(naming(repo, repo).includes("packages/app/node_modules/.bin/whose"));
  const before = repo.state();
  const worker = await aWorker(t, repo);
  t.deepEqual(naming(worker, repo), []);
  worker.write({ "packages/lib/index.js": 'module.exports = "worker";\n' });
  t.is(run(worker, PNPM, "--silent", "--dir", "packages/app", "test"), "worker\nworker");
  t.like(await worker.capture(), { changed: listed("packages/lib/index.js"), notInPatch: listed() });
  t.like(await worker.remove(), { outcome: "removed" });
  t.false(existsSync(worker.leftovers.path));
  t.deepEqual(repo.state(), before);
});

// The smallest build backend that can make an editable install, so that pip needs no network. It uses both of the
// usual ways: a folder on the path, and an import hook.
const EDITABLE_BACKEND = `
import os, zipfile

HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(name, *rest):
        return importlib.util.spec_from_file_location(name, %r) if name == "hooked" else None
sys.meta_path.append(Finder)
"""

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name = "app-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src") + "\\nimport __editable___app_finder\\n")
        wheel.writestr("__editable___app_finder.py", HOOK % os.path.abspath("lib/hooked.py"))
        wheel.writestr("dep.py", "")
        wheel.writestr("app-1.dist-info/entry_points.txt", "[console_scripts]\\nwhose = app:main\\n")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return name
`;
const FIND_PIP =
  "import ensurepip, glob, sysconfig; print(glob.glob((sysconfig.get_config_var('WHEEL_PKG_DIR') or ensurepip.__path__[0] + '/_bundled') + '/pip-*.whl')[0])";

const codeOf = (who) => ({
  "src/app.py": `import dep, hooked, sys\ndef main(): print("${who}", hooked.WHO, sys.prefix)\n`,
  "lib/hooked.py": `WHO = "${who}"\n`,
});

test("a copied Python environment runs the worktree's code, and installs into itself", async (t) => {
  const repo = aRepo(t, {
    ".gitignore": ".venv/\n__pycache__/\n",
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": EDITABLE_BACKEND,
    ...codeOf("checkout"),
  });
  const pip = `${run(repo, "python3", "-c", FIND_PIP)}/pip`;
  run(repo, "python3", "-m", "venv", "--without-pip", ".venv");
  run(repo, ".venv/bin/python", pip, "install", "--no-index", "--no-build-isolation", "--editable", ".");
  repo.write({ ".venv/notes.md": "the user's\n" });
  const whose = (tree) => run(tree, "sh", "-c", ". .venv/bin/activate && whose");
  t.is(whose(repo), `checkout checkout ${repo.at(".venv")}`);
  const before = repo.state();

  const worker = await aWorker(t, repo);
  t.deepEqual(naming(worker, repo), []);
  t.is(whose(worker.write(codeOf("worker"))), `worker worker ${worker.at(".venv")}`);
  t.like(await worker.capture(), { changed: listed("lib/hooked.py", "src/app.py"), notInPatch: listed() });

  const editor = await aWorker(t, repo, { name: "editor" });
  const dep = Object.keys(editor.files()).find((path) => path.endsWith("/dep.py"));
  const edits = { ".venv/bin/activate": "export A=1\n", [dep]: "fixed = 1\n", ".venv/notes.md": "the child's\n" };
  t.deepEqual((await editor.write(edits).capture()).notInPatch, listed(...Object.keys(edits)));

  run(worker, ".venv/bin/python", pip, "uninstall", "--yes", "app");
  t.false(worker.has(".venv/bin/whose"));
  t.like(await worker.remove(), { outcome: "removed" });
  t.false(existsSync(worker.leftovers.path));
  t.deepEqual(repo.state(), before);

  const tops = { source: repo.path, target: tempFolder(t) };
  for (const name of ["a b", `it's "$HOME" ä`, "long".repeat(40)]) {
    const copy = new WorkTree(join(tops.target, name));
    run(repo, "cp", "-a", ".", copy.path);
    const held = Object.entries(copy.files()).filter(([path]) => path.startsWith(".venv/"));
    const [files, links] = [false, true].map((isLink) =>
      held.flatMap(([path, kind]) => (kind.startsWith("link") === isLink ? path : [])),
    );
    await reaim({ ...tops, target: copy.path }, { files, links });
    t.is(whose(copy.write(codeOf("copy"))), `copy copy ${copy.at(".venv")}`);
    const once = copy.files();
    await reaim({ ...tops, target: copy.path }, { files, links });
    t.deepEqual(copy.files(), once);
  }
});

const SITE = ".venv/lib/python3.12/site-packages";

test("an environment that was made through a link to the checkout is aimed too, but keeps its Python", async (t) => {
  const repo = aRepo(t, { ".gitignore": ".venv\n.python\n" }).write({ ".python/bin/python3": "" });
  const alias = new WorkTree(tempFolder(t)).write({ project: link(repo.path) }).at("project");
  const filesFor = (top) => ({
    ".venv/pyvenv.cfg": `home = ${repo.at(".python/bin")}\ncommand = python3 -m venv ${top}/.venv\n`,
    ".venv/bin/activate": `    export VIRTUAL_ENV=${top}/.venv\n`,
    [`${SITE}/app.pth`]: `${top}\n${repo.path}-other/src\n/usr${repo.path}/src\n`,
  });
  repo.write({ ...filesFor(alias), ".venv/bin/python": link(repo.at(".python/bin/python3")) });
  const worker = await aWorker(t, repo);
  for (const [path, text] of Object.entries(filesFor(worker.path))) t.is(worker.read(path), text);
  t.is(readlinkSync(worker.at(".venv/bin/python")), repo.at(".python/bin/python3"));
});

test("what setuptools keeps of an editable install outside the environment comes along", async (t) => {
  const repo = aRepo(t, { ".gitignore": ".venv\nbuild\n*.egg-info\n", "src/app.py": "" });
  repo.write({
    ".venv/pyvenv.cfg": "",
    [`${SITE}/old.egg-link`]: `${repo.at("src")}\n../`,
    "src/old.egg-info/PKG-INFO": "",
    [`${SITE}/__editable__.app-1.pth`]: `${repo.at("build/__editable__.app-1")}\n`,
    "build/__editable__.app-1/app.py": link(repo.at("src/app.py")),
    "build/other": "",
  });
  const worker = await aWorker(t, repo);
  t.deepEqual([worker.has("src/old.egg-info/PKG-INFO"), worker.has("build/other")], [true, false]);
  t.is(readlinkSync(worker.at("build/__editable__.app-1/app.py")), worker.at("src/app.py"));
  t.deepEqual((await worker.capture()).notInPatch, listed());
});

test("the version module and the compiled extensions of an editable install come along, and only with one", async (t) => {
  const built = ["src/app/_version.py", "src/app/fast.cpython-313-x86_64-linux-gnu.so", "src/app/rust.abi3.so"];
  const others = ["src/app/local_settings.py", "build/lib/app/_version.py", "libother.so"];
  const repo = aRepo(t, { ".gitignore": ".venv\nbuild\n*.so\n_version.py\nlocal_*\n", "src/app/__init__.py": "" });
  repo.write(Object.fromEntries([...built, ...others, ".venv/pyvenv.cfg"].map((path) => [path, ""])));
  for (const editable of [false, true]) {
    const origin = JSON.stringify({ dir_info: { editable }, url: `file://${repo.path}` });
    repo.write({ [`${SITE}/app-1.dist-info/direct_url.json`]: origin });
    const worker = await aWorker(t, repo);
    t.deepEqual(
      [...built, ...others].filter((path) => worker.has(path)),
      editable ? built : [],
    );
    t.like(await worker.remove(), { outcome: "removed" });
    t.false(existsSync(worker.leftovers.path));
  }
});

test("an environment that direnv made is copied and aimed, without the rest of direnv's folder", async (t) => {
  const repo = aRepo(t, { ".gitignore": ".direnv\n" });
  const [environment, paths] = [".direnv/python-3.11", "lib/python3.11/site-packages/app.pth"];
  repo.write({ [`${environment}/pyvenv.cfg`]: "", [`${environment}/${paths}`]: repo.at("src"), ".direnv/bin/a": "" });
  const worker = await aWorker(t, repo);
  t.deepEqual([worker.read(`${environment}/${paths}`), worker.has(".direnv/bin")], [worker.at("src"), false]);
  t.like(await worker.remove(), { outcome: "removed" });
  t.false(existsSync(worker.leftovers.path));
});

test("a listed build folder of CMake or Meson, which would build the checkout, is left out and named", async (t) => {
  const list = ["build", "dist", "node_modules", "out"];
  const repo = aRepo(t, { ".gitignore": list.join("\n"), ".worktreeinclude": list.join("\n") });
  repo.write({
    "build/CMakeCache.txt": `CMAKE_HOME_DIRECTORY:INTERNAL=${repo.path}\n`,
    "out/debug/meson-private/coredata.dat": "",
    "dist/app.js": "",
    "node_modules/addon/CMakeCache.txt": "",
  });
  for (const includes of [undefined, list]) {
    const worker = await aWorker(t, repo, { includes });
    t.deepEqual(
      list.filter((path) => worker.has(path)),
      ["dist", "node_modules"],
    );
    t.deepEqual(worker.ready.notCopied, ["build", "out"]);
  }
});
