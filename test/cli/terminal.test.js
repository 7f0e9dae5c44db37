import test from "ava";
import { aShell, COMMAND } from "./command.js";

/** Runs the command after a module of this text. */
const runAfter = (shell, code, ...args) =>
  shell.exec(process.execPath, ["--import", `data:text/javascript,${encodeURIComponent(code)}`, COMMAND, ...args]);

/** A real signal arrives on a later turn of the event loop, so the handler is called at the step itself. */
const interruptAt = (step) => `import { subscribe } from "node:diagnostics_channel";
  subscribe("pi-crews:step", (step) => step === "${step}" && process.emit("SIGINT"));`;

test("Ctrl+C leaves nothing of a new worktree, and all of one that was being removed", async (t) => {
  const { repo, shell } = aShell(t);
  const cancelled = { status: 130, stdout: "", stderr: "pi-crews: Cancelled.\n" };
  t.deepEqual(await runAfter(shell, interruptAt("worktree:registered"), "new", "try"), cancelled);
  t.deepEqual([repo.worktrees(), repo.refs(), await shell.json("list")], [[], ["refs/heads/main"], []]);

  const tree = (await shell.worktree("try")).write({ "a.txt": "work\n" });
  t.deepEqual(await runAfter(shell, interruptAt("removal:proved"), "remove", "try"), cancelled);
  t.is(tree.read("a.txt"), "work\n");
  t.deepEqual(repo.worktrees(), [tree.path]);
});

test("progress shows on a terminal only, and is erased before the answer", async (t) => {
  const { shell } = aShell(t, Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`${n}.txt`, `${n}\n`])));
  const onTerminal = await runAfter(shell, 'process.stderr.isTTY = true; process.env.TERM = "xterm";', "new", "one");
  t.regex(onTerminal.stderr, /Copying files: \d+ of 600|Reading files: \d+ of \d+/);
  t.true(onTerminal.stderr.endsWith("\r\x1b[K"));
  t.regex(onTerminal.stdout, /^\/.*\.worktrees\/project-\w+\n$/);
  t.like(await shell.run("new", "two"), { status: 0, stderr: "" });
});
