import { execSync } from "node:child_process";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, bash, held, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { choose, openTui, spawnInBackground, startTui, without } from "../../support/tmux.js";

const worker = (name) => ({ name, agent: "worker" });
const worktreeOf = (repo, name) =>
  new RegExp(`^worktree (.*-${name})$`, "m").exec(repo.git("worktree", "list", "--porcelain"))?.[1];

test("a worker's result is completed with Tab, read, applied and undone, and its forecast is in the panel", async (t) => {
  const repo = aRepo(t, { "a.txt": "old\n" });
  const { tui, model, home } = await startTui(t, { cwd: repo.path, rows: 30, keys: "kitty" });
  const read = () => readFileSync(join(repo.path, "a.txt"), "utf8");
  model.child("Task of api", [write("a.txt", "from api\n"), bash("seq -f 'row %g.' 100 > long.txt")]);
  model.child("Task of app", write("a.txt", "from app\n"));
  model.child("Task of docs", write("b.txt", "docs\n"));
  await spawnInBackground({ tui, model }, worker("api"), worker("app"), worker("docs"));
  await tui.see("Crew: 3 finished", "3 to apply");
  await tui.press("down");
  await tui.see(/api .*conflicts with app/, /app .*conflicts with api/, /docs .*applies cleanly/);
  repo.write({ "b.txt": "mine\n" });
  await tui.press("up", "down");
  await tui.see(/docs .*conflicts with your files/);

  await tui.type("/crew di");
  await tui.see("Show the changes");
  await tui.press("tab");
  await tui.see(/^\/crew diff$/m);
  await tui.type(" ap");
  await tui.see(/→ api +worker/, /app +worker/);
  await tui.press("tab");
  await tui.see(/^\/crew diff api$/m);
  await tui.press("enter");
  await tui.see("-old", "+from api", "Top");
  const coloured = await tui.screen({ colours: true });
  const colourOf = (text) => new RegExp(`(38;[\\d;]+)m${text}`).exec(coloured)[1];
  t.not(colourOf("-old"), colourOf("\\+from api"));
  await tui.press("G");
  await tui.see("+row 100.", without("-old"));
  await tui.press("left");
  await tui.see(/a\.txt +1 of 2/, "-old");
  await tui.press("right");
  await tui.see(/long\.txt +2 of 2/, "+row 1.", without("-old"));
  await tui.press("tab");
  await tui.see(/ {3}\[ ] a\.txt +\+1 -1\n → \[ ] long\.txt +\+100 -0/);
  await tui.press("up", "enter");
  await tui.see("-old");
  await tui.press("escape");
  await tui.see("/200k");

  await tui.submit("/crew");
  await tui.see(/To apply\n → api .*Agents/s, /crew \$0\.\d+/, /session \$0\.\d*[1-9]/);
  await choose(tui, "api");
  await tui.see((screen) => screen.replace(/\s/g, "").includes(worktreeOf(repo, "api").replace(home.folder, "~")));
  await choose(tui, "Show the diff");
  await tui.see("+from api");
  await tui.press("escape");
  await choose(tui, "Apply");
  await tui.see("Finished · applied", "enter apply");
  t.is(read(), "from api\n");
  await tui.press("escape");
  await tui.see(/app .*conflicts with your files/);
  await choose(tui, "app");
  await choose(tui, "Apply");
  await tui.see("Not done", "a.txt");
  t.is(read(), "from api\n");
  await tui.press("escape", "escape");

  await choose(tui, "api");
  await choose(tui, "Remove the worktree");
  await tui.see("enter again remove");
  await tui.press("enter");
  await tui.see("removed api");
  t.is(worktreeOf(repo, "api"), undefined);
  await choose(tui, "api");
  await choose(tui, "Undo the last apply");
  await tui.see(without("Finished · applied"), "enter undo");
  t.is(read(), "old\n");
});

test("some files are applied from the diff, and the rest together with another result", async (t) => {
  const repo = aRepo(t, { "a.txt": "old\n" });
  const { tui, model } = await startTui(t, { cwd: repo.path, rows: 24 });
  model.child("Task of api", [write("a.txt", "new\n"), write("b.txt", "b\n")]);
  model.child("Task of docs", write("c.txt", "c\n"));
  await spawnInBackground({ tui, model }, worker("api"), worker("docs"));
  await tui.see("2 to apply");
  await tui.submit("/crew diff api");
  await tui.see("+new");
  await tui.press("tab", "down");
  await tui.type(" ");
  await tui.see("[x] b.txt", "ctrl+s apply 1 file");
  await tui.press("ctrl+s");
  await tui.see("Applied the chosen part", "still unapplied: a.txt");
  t.deepEqual([repo.read("a.txt"), repo.read("b.txt")], ["old\n", "b\n"]);

  await tui.submit("/crew");
  await choose(tui, "api");
  await choose(tui, "Apply with others");
  await tui.see("[ ] docs");
  await tui.press("enter");
  await tui.see("Apply in this order: api, docs");
  await choose(tui, "Apply them");
  await tui.see("Applied api, docs to 2 files");
  t.deepEqual([repo.read("a.txt"), repo.read("c.txt")], ["new\n", "c\n"]);
});

test("cleanup asks twice, a kept worktree shows why and can be salvaged, and the disk total stays in view", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.log\n" });
  const home = await aHome(t, { cwd: repo.path });
  const { model } = home;
  const earlier = home.rpc();
  for (const name of ["left", "dirty"]) model.child(`Task of ${name}`, write("x.txt", "x\n"));
  await earlier.call("spawn_agent", {
    tasks: ["left", "dirty"].map((name) => ({ ...worker(name), task: `Task of ${name}` })),
  });
  await earlier.quit();
  writeFileSync(join(worktreeOf(repo, "dirty"), "notes.txt"), "by hand\n");

  const tui = await openTui(t, home, { rows: 40, columns: 100 });
  const busy = held();
  model.child("Task of logger", bash("head -c 300000 /dev/urandom > run.log"));
  model.child("Task of busy", busy);
  await spawnInBackground({ tui, model }, worker("logger"), "busy");
  await tui.see("Crew: 1 working, 1 finished");
  await tui.submit("/crew");
  await tui.see(
    /Disk used by worktrees: 3\d\d KiB/,
    /logger +3\d\d KiB/,
    /left +applies cleanly · \S+ \w+ · \d+ KiB · Task of left/,
    /dirty +applies cleanly .* kept: files differ/,
  );
  await tui.see("libgit2 store");

  await tui.resize(40, 12);
  await tui.see(/^ Crew /, /→ (left|dirty)/, "Disk used by worktrees: 3", without("Your crew"));
  await tui.press(...Array(30).fill("down"));
  await tui.see(/→ logger +3/, "Disk used by worktrees: 3");
  await tui.resize(100, 40);

  await choose(tui, "Stop all children");
  await tui.see("Stop all children?");
  await tui.press("escape");
  await tui.see("→ Stop all children", without("Stop all children?"));
  await tui.press("enter", "enter");
  await Promise.all([busy.dropped, tui.see("busy: cancelled", without("Stop all children"))]);

  await choose(tui, "Remove finished worktrees");
  await tui.press("enter");
  await tui.see("removed logger", /logger leftovers +\d+ KiB/);
  await choose(tui, "logger leftovers");
  await tui.see("There is no other copy");
  await tui.press("enter");
  await tui.see(without(/logger leftovers +\d/), "files differ");

  const dirty = worktreeOf(repo, "dirty");
  await choose(tui, "left");
  await choose(tui, "Apply");
  await tui.see("left  applied");
  t.is(readFileSync(join(repo.path, "x.txt"), "utf8"), "x\n");
  await tui.press("escape");
  await tui.see(/Worktrees of other sessions\n.*applied.*\n.*applied/, without("To apply"));
  await choose(tui, "Remove other sessions' finished");
  await tui.press("enter");
  await tui.see(/removed \S+\/left/, /kept \S+\/dirty/, without(/left +applied/));
  t.is(worktreeOf(repo, "left"), undefined);
  await tui.press("left");
  await choose(tui, "dirty");
  await choose(tui, "Remove the worktree");
  await tui.press("enter");
  await tui.see(/could lose work:\s+- files differ.*: notes\.txt/, "enter salvage and remove");
  await tui.press("enter");
  await tui.see("enter again");
  t.true(existsSync(dirty));
  await tui.press("enter");
  await tui.see(
    "refs/pi-crews-salvage/",
    /removed \S+\/dirty/,
    without("Worktrees of other sessions"),
    "Salvaged work",
  );
  const refs = repo.git("for-each-ref", "--format=%(refname)", "refs/pi-crews-salvage").trim().split("\n");
  t.true(refs.some((ref) => repo.git("ls-tree", "--name-only", ref).includes("notes.txt")));

  await tui.resize(80, 40);
  await choose(tui, "dirty");
  const commands = (await tui.see("Salvaged from dirty")).match(/git (.*\\\n)*.*/g);
  const [shown] = commands.map((command) => execSync(command.replace("<path>", "notes.txt"), { cwd: repo.path }));
  t.regex(`${shown}`, /^\+by hand$/m);
  t.is(readFileSync(join(repo.path, "notes.txt"), "utf8"), "by hand\n");
  t.deepEqual(repo.refs("refs/pi-crews-salvage"), []);
});

test("a worktree of a session that is open is listed as in use, with its process, and cannot be removed", async (t) => {
  const repo = aRepo(t);
  const home = await aHome(t, { cwd: repo.path });
  const other = home.rpc();
  await other.call("spawn_agent", { tasks: [{ ...worker("held"), task: "Elsewhere" }] });
  const tui = await openTui(t, home, { columns: 200 });
  await tui.submit("/crew");
  await tui.see(/held +no changes · in use · .* KiB · Elsewhere/, without("Cleanup"));
  await choose(tui, "held");
  await choose(tui, "Remove the worktree");
  await tui.press("enter");
  t.notRegex(await tui.see(`process ${other.process.pid}`, "owner file"), /enter \w+/);
});

test("a list of other sessions that cannot be read is one line that says why, and the agents stay", async (t) => {
  const home = await aHome(t);
  // Permissions would not stop a test that runs as root.
  symlinkSync("x".repeat(300), join(home.agentDir, "crews"));
  const tui = await openTui(t, home);
  await tui.submit("/crew");
  await tui.see(/Worktrees of other sessions\s+Cannot be listed +ENAMETOOLONG/, without("Disk used"));
  await choose(tui, "scout");
  t.regex(await tui.see("scout Built-in"), /Ready/);
});
