// Applies or undoes a result, and dies by SIGKILL at the nth step: <apply|undo> <n> <place as JSON>
import { subscribe } from "node:diagnostics_channel";
import { applyResult } from "../../src/workspace/apply/apply.ts";
import { undoApply } from "../../src/workspace/apply/undo.ts";

const [operation, fatalStep, place] = process.argv.slice(2);
let steps = 0;
subscribe("pi-crews:step", (step) => {
  if (/^(apply|rewrite):/.test(step) && ++steps === Number(fatalStep)) process.kill(process.pid, "SIGKILL");
});
await (operation === "apply" ? applyResult(JSON.parse(place), { address: "worker" }) : undoApply(JSON.parse(place)));
