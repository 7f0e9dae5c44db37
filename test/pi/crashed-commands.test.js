// The commands of children whose Pi is killed.
import { spawn } from "node:child_process";
import { existsSync, globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { listProcesses } from "../../src/engine/index.ts";
import { identity, processRecord } from "../../src/pi/process-record.ts";
import { Descendants } from "../../src/pi/processes.ts";
import { eventually, isRunning } from "../support/children.js";
import { bash, call, startPi } from "../support/pi.js";
import { aRepo, tempFolder } from "../support/repos.js";

/** A process of the user's. */
function usersProcess(t, options) {
  const shell = spawn("sh", ["-c", "read line"], { detached: true, ...options });
  t.teardown(() => shell.kill());
  return shell.pid;
}

test("a reopened session ends them before it saves the work, and ends nothing else", async (t) => {
  const repo = aRepo(t);
  const notes = tempFolder(t);
  const { pi, home, model } = await startPi(t, { cwd: repo.path });
  const daemon = `node -p 'p = child_process.spawn("sleep", ["600"], { detached: true, stdio: "ignore" }); p.unref(); p.pid + ""'`;
  model.child(
    "Write on",
    bash(`${daemon} > ${notes}/daemon; env -i sleep 600 >/dev/null 2>&1 & echo $! > ${notes}/bare`),
    // The shell itself writes, and has no child that would carry its variables.
    bash(`exec >/dev/null 2>&1; trap 'echo whole >> out; exit' TERM; echo half > out; mkfifo ${notes}/pipe
      pwd > ${notes}/worktree; echo $$ > ${notes}/writer; read line <> ${notes}/pipe`),
  );
  model.child("Look on", bash(`echo $$ > ${notes}/scout; exec env -i sleep 600`));
  const tasks = [
    { agent: "worker", name: "writer", task: "Write on" },
    { agent: "reviewer", name: "looker", task: "Look on" },
  ];
  pi.prompt("Go.", call("spawn_agent", { tasks })).catch(() => {});
  const note = (name) => existsSync(join(notes, name)) && readFileSync(join(notes, name), "utf8").trim();
  await eventually(() => note("writer") && note("scout"));
  const pids = ["daemon", "bare", "writer", "scout"].map((name) => Number(note(name)));
  t.teardown(async () => {
    for (const pid of pids) if (await isRunning(pid)) process.kill(pid, "SIGKILL");
  });
  const users = usersProcess(t, { cwd: note("worktree") });
  const running = () => Promise.all([...pids, users].map(isRunning));

  const { sessionFile } = await pi.state();
  const second = home.rpc({ args: ["--session", sessionFile] });
  await second.command("/crew");
  await second.quit();
  await pi.kill();
  t.deepEqual(await running(), [true, true, true, true, true]);

  const reopened = home.rpc({ args: ["--session", sessionFile] });
  await reopened.command("/crew");
  t.deepEqual(await running(), [false, false, false, false, true]);
  const [patch] = globSync("**/writer/**/*.patch", { cwd: home.agentDir });
  t.regex(readFileSync(join(home.agentDir, patch), "utf8"), /^\+half\n\+whole$/m);
  t.deepEqual(globSync("**/processes", { cwd: home.agentDir }), []);
});

test("a recorded id that has passed to another process, or is from before a restart, ends nothing", async (t) => {
  const folder = tempFolder(t);
  const pid = usersProcess(t);
  const { started } = (await listProcesses()).find((each) => each.pid === pid);
  const endRecorded = async (...lines) => {
    writeFileSync(join(folder, "processes"), lines.map((line) => `${line}\n`).join(""));
    await Descendants.endAfterCrash(folder);
    return isRunning(pid);
  };
  t.true(await endRecorded(identity({ pid, started: "1" }), `${pid} ${started} another-boot pid:[1]`, "", `${pid}`));
  t.false(await endRecorded(identity({ pid, started })));
});

test("a child's variable proves nothing in a Pi that has inherited it", async (t) => {
  const folder = tempFolder(t);
  const name = `PI_CREWS_RUN_${processRecord(folder).key}`;
  const pid = usersProcess(t, { env: { ...process.env, [name]: "1" } });
  process.env[name] = "1";
  const ending = Descendants.endAfterCrash(folder);
  delete process.env[name];
  await ending;
  t.true(await isRunning(pid));
  await Descendants.endAfterCrash(folder);
  t.false(await isRunning(pid));
});
