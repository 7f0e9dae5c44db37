// Runs one operation that writes files, prints each crash point of its writing, and dies by SIGKILL at one of them.
// Its argument is `{ place, operation, killAt, commit?, others? }` as JSON. `killAt` is a point's name, or a count from 1.
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { apply, applyAll, undo } from "./applying.js";
import { Place, STEP_CHANNEL } from "./engine.js";

const { place: stored, operation, killAt, commit, others } = JSON.parse(process.argv[2]);
const place = Place.open(stored);
const OPERATIONS = {
  apply: () => apply(place),
  group: () => applyAll([place, ...others.map((name) => place.sibling(name))]),
  undo: () => undo(place),
  refresh: () => place.leased("refresh"),
  restore: () => place.leased("restore", commit),
  rewind: () => place.leased("rewind", "the step"),
  recover: () => place.recover(),
};

let count = 0;
subscribe(STEP_CHANNEL, (point) => {
  if (/^(snapshot|capture):/.test(point)) return;
  writeSync(1, `${point}\n`);
  if (++count === killAt || point === killAt) process.kill(process.pid, "SIGKILL");
});
await OPERATIONS[operation]();
await place.repository.close();
