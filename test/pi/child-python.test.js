// A worker shares a Python that lies outside the checkout, with real Python and pip.
import { execFileSync } from "node:child_process";
import { globSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { aParent, NEVER, writeFiles } from "../support/children.js";
import { aRepo, tempFolder, WorkTree } from "../support/repos.js";

/** An editable install by an import hook, as setuptools makes one. */
const hookFor = (file) => `import importlib.util, sys
class Finder:
    def find_spec(name, *rest):
        return importlib.util.spec_from_file_location(name, ${JSON.stringify(file)}) if name == "hooked" else None
sys.meta_path.append(Finder)
`;
const BACKEND = `import os, zipfile
def build_editable(folder, *rest, **more):
    with zipfile.ZipFile(folder + "/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
`;
const codeOf = (who) => ({
  "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
  "backend.py": BACKEND,
  "src/app/__init__.py": `WHO = "${who}"\n`,
  "lib/hooked.py": `WHO = "${who}"\n`,
});

/** A project, a worktree of it, and an environment outside both that has the package `dep`. */
function aProject(t) {
  const repo = aRepo(t, { ...codeOf("checkout"), "src/app/deleted.py": "", ".gitignore": "_version.py\n" });
  repo.write({ "src/app/_version.py": "NUMBER = 7\n" });
  const folder = tempFolder(t);
  const [path, prefix] = [join(folder, "it's a $worktree"), join(folder, "versions/app")];
  writeFiles(path, codeOf("worker"));
  execFileSync("python3", ["-m", "venv", "--without-pip", prefix]);
  const [site] = globSync(join(prefix, "lib/*/site-packages"));
  writeFiles(site, { "dep.py": "" });
  const shellWith = async (env) => {
    const { open } = await aParent(t, { cwd: repo.path, env });
    const { session } = await open({ cwd: path, worktree: { path, checkout: repo.path } });
    return async (command) => (await session.runCommand(command, 120, NEVER)).output.trim();
  };
  return { repo, folder, prefix, site, shellWith, PATH: `${prefix}/bin:${process.env.PATH}` };
}

test.serial("an outside Python imports the worktree's code, and of the checkout only what git ignores", async (t) => {
  const { repo, folder, site, shellWith, PATH } = aProject(t);
  symlinkSync(repo.path, join(folder, "alias"));
  writeFiles(site, {
    "app.pth": `${folder}/alias/src\nimport __editable___app_finder\n`,
    "__editable___app_finder.py": hookFor(repo.at("lib/hooked.py")),
  });
  writeFiles(folder, { "own/sitecustomize.py": "print('own', end=' ')\n" });
  const before = repo.state();
  const run = await shellWith({ PATH, PYTHONPATH: join(folder, "own") });
  const show = "import app._version, dep, hooked; print(app.WHO, hooked.WHO, app._version.NUMBER)";
  t.is(await run(`python -c '${show}'`), "own worker worker 7");
  t.regex(await run("python -c 'import app.deleted'"), /No module named 'app.deleted'/);
  t.deepEqual(repo.state(), before);
});

test.serial(
  "an editable install is found behind shims and in the user's folder, and no other one counts",
  async (t) => {
    const { repo, folder, prefix, site, shellWith, PATH } = aProject(t);
    const show = `${prefix}/bin/python -c 'import app; print(app.WHO)'`;
    writeFiles(site, { "app.pth": repo.at("src") });
    mkdirSync(join(folder, "shims"));
    for (const env of [{ PATH: `${folder}/shims:${process.env.PATH}` }, { PYTHONUSERBASE: prefix }])
      t.is(await (await shellWith(env))(show), "worker");

    rmSync(join(site, "app.pth"));
    writeFiles(site, { "other.pth": dirname(repo.path) });
    t.is(await (await shellWith({ PATH }))("env | grep -c ^PYTHONPATH= || true"), "0");
  },
);

test.serial("an activated environment keeps its packages, and pip installs only into the worker's own", async (t) => {
  const { repo, prefix, shellWith, PATH } = aProject(t);
  const findPip =
    "import ensurepip, sysconfig; print(sysconfig.get_config_var('WHEEL_PKG_DIR') or ensurepip.__path__[0])";
  const [wheel] = globSync(`${execFileSync("python3", ["-c", findPip], { encoding: "utf8" }).trim()}/**/pip-*.whl`);
  const install = `-B ${wheel}/pip install --no-index --no-build-isolation --editable .`;
  execFileSync(`${prefix}/bin/python`, install.split(" "), { cwd: repo.path });
  const before = new WorkTree(prefix).files();

  const run = await shellWith({ PATH, VIRTUAL_ENV: prefix });
  t.is(await run(`printf %s "$VIRTUAL_ENV"; python -Bc 'import app, dep; print(app.WHO)'`), "worker");
  t.regex(await run(`python ${install}`), /belongs to the user's Python.*python3 -m venv \.venv/);
  t.regex(await run(`python3 -m venv --without-pip .venv && .venv/bin/python ${install}`), /Successfully installed/);
  t.deepEqual(new WorkTree(prefix).files(), before);
});
