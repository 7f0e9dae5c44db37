// One whole life of a worktree, in a process of its own that kills itself at a given step.
// Its argument is `{ place, killAt? }` as JSON. It prints each step, and "worked" once the child's work is on disk.
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { Place, STEP_CHANNEL, startWorker } from "./engine.js";

const { place, killAt } = JSON.parse(process.argv[2]);
subscribe(STEP_CHANNEL, (step) => {
  writeSync(1, `${step}\n`);
  if (step === killAt) process.kill(process.pid, "SIGKILL");
});

const worker = await startWorker(Place.open(place));
worker.commit({ "committed.txt": "the child's commit\n" });
worker.write({ "work.txt": "the child's work\n", "out/report.md": "the report\n", "run.log": "the log\n" });
writeSync(1, "worked\n");
await worker.capture();
await worker.write({ "stray.txt": "the stray file\n" }).remove({ salvage: true });
await worker.repository.close();
