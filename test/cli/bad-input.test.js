import { globSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import manifest from "../../package.json" with { type: "json" };
import { Repository } from "../../src/engine/index.ts";
import { tempFolder } from "../support/repos.js";
import { aShell, Shell } from "./command.js";

test("a wrong call prints its cause and the usage, and exits with 2", async (t) => {
  const { shell } = aShell(t);
  const causes = {
    "": "Give a command.",
    constructor: 'There is no command "constructor".',
    new: "new takes one name.",
    "undo a b": "undo takes one name.",
    "list a": "list takes no name.",
    "diff a --here": 'diff has no option "--here".',
    "list --json=no": "--json takes no value.",
    "remove a --salvage --leftovers": "Give one of them at a time.",
    "new ../Up": "starting with a letter or digit.",
    "undo a/b/c": "pi-crews list lists both.",
  };
  for (const [call, cause] of Object.entries(causes)) {
    const { status, stdout, stderr } = await shell.run(...call.split(" ").filter(Boolean));
    t.deepEqual({ status, stdout }, { status: 2, stdout: "" }, call);
    t.true(stderr.includes(`${cause}\n\nUsage: pi-crews `), stderr);
  }
  const { status, stdout } = await shell.run("new", "--json");
  t.deepEqual([status, JSON.parse(stdout)], [2, { error: { code: "INVALID_INPUT", message: "new takes one name." } }]);
  t.deepEqual(readdirSync(shell.agentDir), []);
});

test("the library refuses a session id that cannot be part of a ref, and stores nothing", async (t) => {
  const { repo, shell } = aShell(t);
  const repository = await Repository.open(repo.path, { agentDir: shell.agentDir });
  t.teardown(() => repository.close());
  for (const sessionId of ["my script", "2030-01-01T00:00:00Z", "a..b", "a.lock"]) {
    const { code, problem } = await t.throwsAsync(repository.createWorktree({ sessionId, name: "try" }));
    t.deepEqual([code, problem], ["INVALID_INPUT", { reason: "bad-session", sessionId }]);
  }
  t.like(
    t.throws(() => repository.worktree({ sessionId: "../a", name: "try" })),
    { reason: "bad-session" },
  );
  t.deepEqual(readdirSync(shell.agentDir), []);
});

test("outside a repository there are help and the version, and one line for everything else", async (t) => {
  const shell = new Shell(tempFolder(t), tempFolder(t));
  t.regex(await shell.ok("--help"), /^Usage: pi-crews <command>.*\n {2}remove <name> /s);
  t.is(await shell.ok("--version"), manifest.version);
  t.deepEqual(await shell.json("--version"), { version: manifest.version });
  t.regex(await shell.ok("help", "undo"), /^Usage: pi-crews undo <name>/);
  t.regex(await shell.ok("remove", "-h"), /^Usage: pi-crews remove <name>.*--salvage/s);
  for (const call of [["list"], ["new", "try"], ["apply", "try"]]) {
    const { status, stdout, stderr } = await shell.run(...call);
    t.deepEqual({ status, stdout }, { status: 1, stdout: "" });
    t.regex(stderr, /^pi-crews: WORKSPACE_UNAVAILABLE: .* is not in a git repository\. .*\n$/);
  }
  t.like(JSON.parse((await shell.run("list", "--json")).stdout), { error: { code: "WORKSPACE_UNAVAILABLE" } });
});

test("a damaged record gives one line, hides no other worktree, and loses nothing", async (t) => {
  const { repo, shell } = aShell(t);
  (await shell.worktree("try")).write({ "a.txt": "work\n" });
  await shell.worktree("other");
  const record = join(shell.agentDir, globSync("crews/*/*/try/worktree.json", { cwd: shell.agentDir })[0]);
  const whole = readFileSync(record);
  writeFileSync(record, whole.subarray(0, 40));
  const line = `pi-crews: WORKSPACE_UNAVAILABLE: ${record} is damaged, so nothing was changed. Restore it from a backup, or move it away and try again.\n`;
  for (const command of ["diff", "apply", "undo", "refresh", "remove"])
    t.deepEqual(await shell.run(command, "try"), { status: 1, stdout: "", stderr: line });
  const listed = await shell.run("list");
  t.like(listed, { status: 1, stderr: line });
  t.regex(listed.stdout, /\/try: records unreadable.*\/other: no result saved/s);
  t.regex((await shell.run("diff", "nobody")).stderr, /^pi-crews: CHILD_NOT_FOUND: .*pi-crews list.*\n$/);

  writeFileSync(record, whole);
  await shell.ok("apply", "try");
  t.is(repo.read("a.txt"), "work\n");
});
