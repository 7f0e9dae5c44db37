// A process that contends for a lock or claims a session, for tests.
//   hold <lock>                 prints "ready" once it holds the lock, and keeps it
//   count <lock> <log> <times>  prints "ready", and after a line of input logs its id on entering and on leaving
//   own <folder>                prints "ready" once it has claimed the session of this folder, and keeps it
import { once } from "node:events";
import { appendFile } from "node:fs/promises";
import { dirname } from "node:path";
import { withFileLock } from "../../src/engine/system/lock.ts";
import { Session } from "../../src/engine/worktree/session.ts";

const [mode, path, log, times] = process.argv.slice(2);

function readyUntilInput() {
  console.log("ready");
  return once(process.stdin, "data");
}

if (mode === "hold") await withFileLock(path, undefined, readyUntilInput);
if (mode === "own") await new Session(path, "session", dirname(path)).claim().then(readyUntilInput);
if (mode === "count") {
  await readyUntilInput();
  for (let turn = 0; turn < Number(times); turn++) {
    await withFileLock(path, undefined, async () => {
      await appendFile(log, `${process.pid}\n`);
      await appendFile(log, `${process.pid}\n`);
    });
  }
}
process.stdin.destroy();
