// Applies, undoes or refreshes, and dies by SIGKILL at the nth step: <apply|undo|refresh> <n> <place as JSON>
import { subscribe } from "node:diagnostics_channel";
import { applyResult } from "../../src/engine/checkout/apply.ts";
import { undoApply } from "../../src/engine/checkout/undo.ts";
import { refreshWorktree } from "../../src/engine/worktree/work/refresh.ts";

const OPERATIONS = {
  apply: (place) => applyResult(place, { address: "worker" }),
  undo: undoApply,
  refresh: refreshWorktree,
};

const [operation, fatalStep, place] = process.argv.slice(2);
let steps = 0;
subscribe("pi-crews:step", (step) => {
  if (/^(apply|refresh|rewrite):/.test(step) && ++steps === Number(fatalStep)) process.kill(process.pid, "SIGKILL");
});
await OPERATIONS[operation](JSON.parse(place));
