// Runs the tests of real projects in their checkouts and in workers, with no configuration, and prints a table.
// docs/development.md describes the list. It needs the projects' own tools, so `npm test` leaves it out.
//
//   node_modules/.bin/node test/real/projects.js <list.json> [folder names, all by default]
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isDeepStrictEqual, stripVTControlCharacters } from "node:util";
import { PiHome } from "../../scripts/scripted/home.ts";
import { WorkTree } from "../support/repos.js";
import { sparesDeleted } from "../support/spares.js";
import { runAgain, runWorkers } from "../support/workers.js";

const UNTRACKED = "uncommitted-notes.txt";

/** The checkout and each of its submodules. */
function repositoriesIn(checkout) {
  const paths = checkout.git("submodule", "--quiet", "foreach", "--recursive", "pwd").split("\n").filter(Boolean);
  return [checkout, ...paths.map((path) => new WorkTree(path))];
}

/** Gives `file` a staged and an unstaged blank line, and adds an untracked file. Returns what takes that back. */
function makeDirty(checkout, file) {
  const around = repositoriesIn(checkout).findLast(({ path }) => checkout.at(file).startsWith(`${path}/`));
  const saved = [checkout.at(file), around.gitPath("index")].map((path) => [path, fs.readFileSync(path)]);
  fs.writeFileSync(checkout.at(UNTRACKED), "Not committed yet.\n", { flag: "wx" });
  fs.appendFileSync(checkout.at(file), "\n");
  around.git("add", checkout.at(file));
  fs.appendFileSync(checkout.at(file), "\n");
  return () => {
    for (const [path, bytes] of saved) fs.writeFileSync(path, bytes);
    fs.rmSync(checkout.at(UNTRACKED));
  };
}

/** The files, ignored ones too, and the index, `HEAD`, refs and settings of the checkout and its submodules. */
function stateOf(checkout) {
  return Object.fromEntries(
    repositoriesIn(checkout).flatMap((repo) => {
      const { files, ...git } = repo.state();
      const parts = { ...files, git, settings: repo.git("config", "--local", "--list") };
      return Object.entries(parts).map(([name, value]) => [`${repo.path}: ${name}`, value]);
    }),
  );
}

function assertUnchanged(checkout, before) {
  const after = stateOf(checkout);
  const changed = Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before[key], after[key]));
  assert.deepEqual(changed, [], "The checkout has changed.");
}

/** Gives `run` a shell command for the project's tests, and reads their exit code and summary afterwards. */
async function outcomeOf({ test, summary }, home, run) {
  const log = join(home.folder, "tests.log");
  fs.rmSync(log, { force: true });
  await run(`(${test}) > "$HOME/tests.log" 2>&1; printf '\\n%s' $? >> "$HOME/tests.log"`);
  const output = stripVTControlCharacters(fs.readFileSync(log, "utf8"));
  const found = output.match(new RegExp(summary, "gm")) ?? [];
  // Test runners that work in parallel print in any order.
  return { code: Number(output.split("\n").at(-1)), summary: found.sort().join(", "), end: output.slice(-3000) };
}

const filesBelow = (folder) => (fs.existsSync(folder) ? Object.keys(new WorkTree(folder).files()) : []);

/** One worker, from its start to its removal. */
async function tryWorker(project, { home, pi, checkout, expected }, name) {
  const { fault, buildOutput = [] } = project;
  let worker;
  const passing = await outcomeOf(project, home, async (command) => {
    worker = (await runWorkers(pi, { [name]: command }))[name];
  });
  const { tree } = worker;
  for (const path of [fault.file, UNTRACKED]) assert.equal(tree.read(path), checkout.read(path), `${path} differs.`);
  assert.deepEqual([passing.code, passing.summary], [expected.code, expected.summary], passing.end);

  home.write({ "faulty.txt": tree.read(fault.file).replace(fault.replace, () => fault.with) });
  const failing = await outcomeOf(project, home, (command) =>
    runAgain(pi, worker, `cat "$HOME/.pi/agent/faulty.txt" > '${fault.file}' && ${command}`),
  );
  assert.ok(failing.code !== 0 && failing.summary !== passing.summary, `The fault went unnoticed:\n${failing.end}`);
  // The patch holds no change to a submodule, so one would keep the worktree.
  const inSubmodule = repositoriesIn(tree).some(({ path }, n) => n > 0 && tree.at(fault.file).startsWith(`${path}/`));
  if (inSubmodule) {
    assert.match(await pi.command(`/crew remove ${name}`), /WORKSPACE_DIRTY/);
    tree.write({ [fault.file]: checkout.read(fault.file) });
  }

  const { ino, birthtimeMs } = fs.statSync(tree.path);
  assert.match(await pi.command(`/crew remove ${name}`), /^removed/);
  assert.ok(!fs.existsSync(tree.path));
  const [records] = fs.globSync(join(home.agentDir, "crews", "*", "*", name));
  const leftovers = filesBelow(join(records, "leftovers"));
  const outputOf = (path) => buildOutput.find((output) => `${path}/`.startsWith(`${output}/`));
  const unexpected = leftovers.filter((path) => !outputOf(path));
  assert.deepEqual(unexpected, [], "These leftovers are no build output.");
  return { passing, failing, folder: { ino, birthtimeMs }, leftovers: [...new Set(leftovers.map(outputOf))] };
}

/** Returns the project's row of the table, or throws. */
async function tryProject(project, checkout) {
  assert.ok(checkout.read(project.fault.file).includes(project.fault.replace), "The text to replace is missing.");
  const undo = makeDirty(checkout, project.fault.file);
  const home = await PiHome.create({ cwd: checkout.path, env: { PI_CODING_AGENT_DIR: undefined, ...project.env } });
  try {
    const { cwd, env } = home.launch();
    const expected = await outcomeOf(project, home, (command) => spawnSync("bash", ["-c", command], { cwd, env }));
    assert.ok(expected.code === 0 && expected.summary, `The tests fail, or print no summary:\n${expected.end}`);
    const before = stateOf(checkout);
    const pi = home.rpc();
    const first = await tryWorker(project, { home, pi, checkout, expected }, "first");
    assertUnchanged(checkout, before);

    const hasSpare = /^Spare folders: 1/m.test(await pi.command("/crew"));
    const second = await tryWorker(project, { home, pi, checkout, expected }, "second");
    if (hasSpare) assert.deepEqual(second.folder, first.folder, "The second worker did not get the spare.");
    assert.deepEqual([second.failing.summary, second.leftovers], [first.failing.summary, first.leftovers]);
    assert.equal(await pi.quit(), 0);
    if (hasSpare) await sparesDeleted(home.agentDir);
    assertUnchanged(checkout, before);
    assert.ok(!fs.existsSync(`${checkout.path}.worktrees`), "The folder of the worktrees is still there.");
    assert.deepEqual([checkout.worktrees(), checkout.refs("refs/pi-crews*/**")], [[], []]);

    const outcomes = [expected, first.passing, first.failing].map(({ code, summary }) => `${summary} (exit ${code})`);
    const commit = checkout.git("rev-parse", "--short", "HEAD");
    return [commit, project.test, ...outcomes, first.leftovers.join(", ") || "None", hasSpare ? "Spare" : "New"];
  } finally {
    await home.dispose();
    undo();
  }
}

const [list, ...names] = process.argv.slice(2);
if (!list) throw new Error("Name a JSON file that lists the projects. docs/development.md describes it.");
const projects = JSON.parse(fs.readFileSync(list, "utf8"));
const unknown = names.filter((name) => !projects.some(({ folder }) => basename(folder) === name));
if (unknown.length > 0) throw new Error(`${list} has no folder named ${unknown.join(" or ")}.`);

console.log("| Project | Commit | Command | Checkout | Worker | With the fault | Leftovers | Second worker's folder |");
console.log("|---|---|---|---|---|---|---|---|");
for (const project of projects) {
  const name = basename(project.folder);
  if (names.length > 0 && !names.includes(name)) continue;
  try {
    const checkout = new WorkTree(fs.realpathSync(resolve(dirname(list), project.folder)));
    console.log(`| ${[name, ...(await tryProject(project, checkout))].join(" | ")} |`);
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
}
