// Two lives of one folder, in a process of its own that kills itself at a given step. Its argument is `{ place, killAt }`.
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { Place, STEP_CHANNEL, startWorker } from "./engine.js";

const { place, killAt } = JSON.parse(process.argv[2]);
subscribe(STEP_CHANNEL, (step) => {
  writeSync(1, `${step}\n`);
  if (step === killAt) process.kill(process.pid, "SIGKILL");
});

const first = await startWorker(Place.open({ ...place, spares: 1 }));
await first.write({ "work.txt": "the child's work\n" }).capture();
await first.remove();
await first.repository.prepareSpare();
await startWorker(first.place.sibling("second"));
