import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import test from "ava";
import { systemClock } from "../../src/engine/system/clock.ts";
import { listFromPs, listProcesses } from "../../src/engine/system/process-list.ts";
import { Descendants } from "../../src/pi/processes.ts";

const isRunning = async (pid) => (await listProcesses()).some((each) => each.pid === pid);
const DAEMON = `"${process.execPath}" -p 'p = child_process.spawn("sleep", ["600"], { detached: true, stdio: "ignore" }); p.unref(); p.pid'`;

/** Runs a command that prints the id of a process that it leaves behind. */
async function leave(t, command, { detached = true } = {}) {
  const shell = spawn("sh", ["-c", command], { detached, stdio: ["ignore", "pipe", "ignore"] });
  const [output] = await Promise.all([text(shell.stdout), once(shell, "exit")]);
  const pid = Number.parseInt(output, 10);
  t.teardown(async () => (await isRunning(pid)) && process.kill(pid, "SIGKILL"));
  return pid;
}

function tracked(t, list, clock) {
  const descendants = new Descendants({ list, clock });
  t.teardown(() => descendants.stopWatching());
  return { descendants, marked: (command) => `export ${descendants.marker}; ${command}` };
}

for (const [source, list] of Object.entries({ "the system's own list": listProcesses, ps: listFromPs })) {
  test(`by ${source}, a process is ended whether it left its group or dropped its variables`, async (t) => {
    const { descendants, marked } = tracked(t, list);
    const own = [await leave(t, marked(DAEMON)), await leave(t, marked("env -i sleep 600 >/dev/null & echo $!"))];
    const anothers = await leave(t, tracked(t, list).marked("sleep 600 >/dev/null & echo $!"));
    t.deepEqual(await Promise.all(own.map(isRunning)), [true, true]);
    await descendants.end();
    t.deepEqual(await Promise.all([...own, anothers].map(isRunning)), [false, false, true]);
  });
}

test("a process that ignores the request to end is killed", async (t) => {
  const { descendants, marked } = tracked(t);
  const pid = await leave(t, marked("trap '' TERM; sleep 600 >/dev/null & echo $!"));
  await descendants.end();
  t.false(await isRunning(pid));
});

test("a shell that is still running is asked to end first, even if finding it takes seconds", async (t) => {
  let skipped = 0;
  const slowAtFirst = () => {
    skipped = 2100;
    return listProcesses();
  };
  const { descendants, marked } = tracked(t, slowAtFirst, { ...systemClock, now: () => systemClock.now() + skipped });
  const shell = spawn("sh", ["-c", marked("echo started; read line")], { detached: true });
  const exited = once(shell, "exit");
  await once(shell.stdout, "data");
  await descendants.end();
  t.deepEqual(await exited, [null, "SIGTERM"]);
});

test("a command that ran in our own group does not take that group with it", async (t) => {
  const { descendants, marked } = tracked(t);
  const own = await leave(t, marked("sleep 600 >/dev/null & echo $!"), { detached: false });
  const neighbour = await leave(t, "sleep 600 >/dev/null & echo $!", { detached: false });
  await descendants.end();
  t.deepEqual([await isRunning(own), await isRunning(neighbour)], [false, true]);
});

test("a group whose number has passed to other processes is left alone", async (t) => {
  let reused = false;
  const list = async () => (await listProcesses()).map((each) => (reused ? { ...each, started: "later" } : each));
  const noted = Promise.withResolvers();
  const { descendants, marked } = tracked(t, () => list().finally(noted.resolve));
  const pid = await leave(t, marked(`unset ${descendants.marker.split("=")[0]}; sleep 600 >/dev/null & echo $!`));
  await noted.promise;
  reused = true;
  await descendants.end();
  t.true(await isRunning(pid));
});
