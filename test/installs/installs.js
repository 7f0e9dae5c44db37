// Installs the package as users do, outside the checkout. It needs the npm registry, so `npm test` leaves it out.
//
//   npm run test:installs                 nodegit gets the checkout's build
//   npm run test:installs -- --compile    only the install from a git URL, and nodegit is compiled
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { aHome, bash } from "../support/pi.js";
import { aRepo, tempFolder } from "../support/repos.js";
import { clone, GIT_SOURCE, installEnvironment, installPi, lendBuild, pack, publish, run, scratch } from "./sources.js";

const COMPILE = process.argv.includes("--compile");
const { tarball, leftBehind } = pack();
const registry = await publish(tarball);
const PIS = [installPi("1.6.0"), installPi("latest")];
const versionAt = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).version;

test.after.always(() => rmSync(scratch, { recursive: true, force: true }));

async function piInstall(home, source, env) {
  const { code, stdout, stderr } = await home.run(["install", source], { env: { ...env, PI_OFFLINE: undefined } });
  if (code !== 0) throw new Error(`pi install ${source} failed:\n${stdout}${stderr}`);
}

/** Each installs into a home, and returns the folder that the package then lies in. */
const SOURCES = {
  async "a tarball file"(home, env) {
    await piInstall(home, `npm:pi-crews@file:${tarball}`, env);
    return join(home.agentDir, "npm", "node_modules", "pi-crews");
  },
  async "a registry"(home, env) {
    await piInstall(home, "npm:pi-crews", { ...env, npm_config_registry: registry });
    return join(home.agentDir, "npm", "node_modules", "pi-crews");
  },
  async "a git URL"(home, env) {
    await piInstall(home, `git:${GIT_SOURCE}`, env);
    return join(home.agentDir, "git", GIT_SOURCE);
  },
  async "a folder"(home, env) {
    const folder = clone(join(home.folder, "pi-crews"));
    await promisify(execFile)("npm", ["ci", "--omit=dev", "--legacy-peer-deps"], {
      cwd: folder,
      env: home.launch({ env }).env,
    });
    await piInstall(home, folder, env);
    return folder;
  },
};

const NODEGIT = {
  compiled: { env: {}, store: /^Object store: libgit2$/m },
  built: { env: { npm_config_ignore_scripts: "true" }, store: /^Object store: libgit2$/m, after: lendBuild },
  "failing to build": { env: { CC: "false", CXX: "false" }, store: /^Object store: git \(nodegit is not installed/m },
};

/** Enough files for the work to go to the threads, which load other modules than Pi does. */
const manyFiles = () => Object.fromEntries(Array.from({ length: 6000 }, (_, n) => [`d${n % 60}/${n}.txt`, `${n}\n`]));

async function runWorkerToRemoval(t, home, piFolder, store, env) {
  const repo = aRepo(t, manyFiles());
  repo.write({ "d0/0.txt": "edited\n" });
  const pi = home.rpc({ pi: piFolder, cwd: repo.path, env });
  const task = `Copy a file in ${repo.path}`;
  home.model.child(task, bash("cp d0/0.txt copy.txt"));

  const { text, details } = await pi.call("spawn_agent", { tasks: [{ agent: "worker", task }] });
  t.like(details, { results: [{ status: "completed", artifacts: { changed: { paths: ["copy.txt"] } } }] }, text);
  t.like(await pi.call("apply_agent", { name: "worker" }), { details: { state: "applied" } });
  t.is(readFileSync(join(repo.path, "copy.txt"), "utf8"), "edited\n");
  t.regex(await pi.command("/crew"), store);
  t.regex(await pi.command("/crew remove worker"), /^removed worker/);
  t.false(existsSync(details.results[0].artifacts.worktreePath));
  const { commands } = await pi.send("get_commands");
  t.deepEqual(
    commands
      .map(({ name }) => name)
      .filter((name) => name.startsWith("crew"))
      .sort(),
    ["crew", "crew-compare", "crew-review", "crew-ship"],
  );
  t.is(await pi.quit(), 0);
  t.is(pi.stderr, "");
}

const NO_STRIPPING = { NODE_OPTIONS: "--no-experimental-strip-types" };
const A_PROGRAM = `import { Repository } from "pi-crews/engine";
// @ts-expect-error The types are real ones, and not \`any\`.
Repository.noSuchMember;
console.log(typeof Repository.open);
`;

/** Uses the command and the library of an installed package, where none of Pi's packages can be found. */
async function useWithoutPi(t, home, installed) {
  const repo = aRepo(t, manyFiles());
  repo.write({ "d0/0.txt": "edited\n" });
  const { env } = home.launch({ env: NO_STRIPPING });
  const { bin } = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  const piCrews = (...args) => run(join(installed, bin["pi-crews"]), args, { cwd: repo.path, env });
  t.is(readFileSync(join(piCrews("new", "try"), "d0/0.txt"), "utf8"), "edited\n");
  t.like(JSON.parse(piCrews("list", "--json")), [{ name: "try" }]);

  const cwd = tempFolder(t);
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(installed, join(cwd, "node_modules", "pi-crews"));
  for (const name of ["program.mts", "program.mjs"]) writeFileSync(join(cwd, name), A_PROGRAM);
  t.is(run(process.execPath, ["program.mjs"], { cwd, env }), "function");
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--lib", "esnext", "--types", "node"];
  const [tsc, types] = [".bin/tsc", "@types"].map((path) => join(ROOT, "node_modules", path));
  t.is(run(tsc, [...options, "--typeRoots", types, "program.mts"], { cwd, env }), "");
}

const developmentPackages = (installed) =>
  [join(installed, "node_modules"), dirname(installed)]
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder))
    .filter((name) => ["ava", "typescript", "typebox", "node"].includes(name));

const installs = COMPILE
  ? [["a git URL", "compiled"]]
  : [
      // A tarball file gets no shrinkwrap, so nodegit would need GitHub, which these tests do not reach.
      ["a tarball file", "failing to build"],
      ...["a registry", "a git URL", "a folder"].flatMap((from) => [
        [from, "built"],
        [from, "failing to build"],
      ]),
    ];

for (const [from, nodegit] of installs) {
  test(`from ${from}, with nodegit ${nodegit}, a worker runs on Pi ${PIS.map(versionAt).join(" and ")}`, async (t) => {
    const { env, store, after } = NODEGIT[nodegit];
    const home = await aHome(t, { settings: { packages: [] }, env: { PI_CREWS_STORE: undefined } });
    const installed = await SOURCES[from](home, { ...installEnvironment(), ...env });
    after?.(installed);
    t.deepEqual(developmentPackages(installed), []);
    for (const piFolder of PIS) await runWorkerToRemoval(t, home, piFolder, store);
    if (!installed.includes("node_modules")) {
      await runWorkerToRemoval(t, home, PIS[1], store, NO_STRIPPING);
      // An install that runs no scripts leaves the build to the user.
      const options = { cwd: installed, env: home.launch({ env: installEnvironment() }).env };
      if (env.npm_config_ignore_scripts) run("npm", ["run", "build"], options);
    }
    await useWithoutPi(t, home, installed);
  });
}

test("npm installs the library and the command from a git URL, and none of Pi", async (t) => {
  const home = await aHome(t, { env: { PI_CREWS_STORE: undefined } });
  const cwd = tempFolder(t);
  writeFileSync(join(cwd, "package.json"), "{}");
  const { env } = home.launch({ env: { ...installEnvironment(), ...NODEGIT["failing to build"].env } });
  await promisify(execFile)("npm", ["install", `git+file://${ROOT}`], { cwd, env });
  const installed = join(cwd, "node_modules", "pi-crews");
  t.deepEqual(developmentPackages(installed), []);
  t.false(existsSync(join(cwd, "node_modules", "@earendil-works")));
  t.true(existsSync(join(cwd, "node_modules", ".bin", "pi-crews")));
  await useWithoutPi(t, home, installed);
});

const packed = (path) => run("tar", ["-xzOf", tarball, `package/${path}`]);

test("the tarball holds only what runs, under the MIT licence, and packing leaves only the build behind", (t) => {
  const paths = run("tar", ["-tzf", tarball]).replaceAll("package/", "").split("\n");
  const runs =
    /^((agents|prompts)\/[\w-]+\.md|(extensions|src)\/.+\.(ts|py)|entries\/.+\.js|dist\/(.+\.(js|d\.ts)|source-digest))$/;
  const others = ["CHANGELOG.md", "LICENSE", "README.md", "npm-shrinkwrap.json", "package.json"];
  t.deepEqual(paths.filter((path) => !runs.test(path)).sort(), others);
  t.regex(packed("LICENSE"), /^MIT License/);
  t.is(JSON.parse(packed("package.json")).license, "MIT");
  t.is(leftBehind, "!! dist/");
});

test("the shrinkwrap carries the registry's nan, no development package and no download address", (t) => {
  const { overrides, devDependencies } = JSON.parse(packed("package.json"));
  const { packages } = JSON.parse(packed("npm-shrinkwrap.json"));
  t.is(packages["node_modules/nan"].version, overrides.nan);
  t.deepEqual(
    Object.keys(devDependencies).filter((name) => `node_modules/${name}` in packages),
    [],
  );
  t.deepEqual(
    Object.values(packages).filter(({ dev, resolved }) => dev || resolved),
    [],
  );
});

for (const version of ["1.5.2", "1.0.3"]) {
  test(`Pi ${version} is told in one line that it is too old, and still works`, async (t) => {
    const home = await aHome(t, { pi: installPi(version) });
    const line = `pi-crews needs Pi 1.6.0 or newer, and this is Pi ${version}. Run "pi update".\n`;
    t.deepEqual(await home.print("Hello"), { code: 0, stdout: "Done.\n", stderr: line });
  });
}

for (const [kind, script, cause] of [
  ["a missing git", undefined, "none is on the PATH. Install git."],
  ["an old git", "#!/bin/sh\necho 'git version 2.30.2'\n", "the one on the PATH is 2.30.2. Upgrade git."],
]) {
  test(`${kind} refuses a worker in one line, and a scout still runs`, async (t) => {
    const PATH = tempFolder(t);
    if (script) writeFileSync(join(PATH, "git"), script, { mode: 0o755 });
    const pi = (await aHome(t, { cwd: aRepo(t, { "a.txt": "a\n" }).path, env: { PATH } })).rpc();
    const spawn = (agent) => pi.call("spawn_agent", { tasks: [{ agent, task: "Look" }] });
    const { text, isError } = await spawn("worker");
    t.true(isError);
    t.regex(text, /^WORKSPACE_UNAVAILABLE: .* needs git 2\.34 or later, and .*$/);
    t.true(text.endsWith(cause), text);
    t.like(await spawn("scout"), { details: { results: [{ status: "completed" }] } });
  });
}
