import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { bash } from "../../support/pi.js";
import { spawnInBackground, startTui, without } from "../../support/tmux.js";

/** Keeps `timers.json` up to date with the delay of every timer that was set after the first prompt, and is pending. */
const LIST_TIMERS = `import { createHook } from "node:async_hooks";
import { renameSync, writeFileSync } from "node:fs";
export default (pi) => pi.on("agent_start", () => {
  if (globalThis.listsTimers) return;
  globalThis.listsTimers = true;
  const pending = new Map();
  const save = () => {
    writeFileSync("timers.next", JSON.stringify([...pending.values()]));
    renameSync("timers.next", "timers.json");
  };
  createHook({
    init: (id, type, _trigger, timer) => type === "Timeout" && pending.set(id, timer._repeat ? "every " + timer._repeat : "once") && save(),
    destroy: (id) => pending.delete(id) && save(),
  }).enable();
});`;

test("the panel ticks while children work, and no timer is left once they have ended", async (t) => {
  const { tui, model, home } = await startTui(t, { files: { "extensions/list-timers.ts": LIST_TIMERS } });
  const timers = () => JSON.parse(readFileSync(join(home.cwd, "timers.json"), "utf8"));
  model.child("Task of one", bash("echo started; tail -f /dev/null"));
  await spawnInBackground({ tui, model }, "one");
  await tui.see("Started.", /one +bash \d+s/);
  t.true(timers().includes("every 1000"));

  // Leaving the screen in the middle of a command must also end the timer of that command's row.
  await tui.press("down", "enter");
  await tui.see("Elapsed");
  await tui.press("escape");
  await tui.see(without("1 of 1"));
  await tui.submit("/crew cancel");
  let left;
  await tui
    .see("1 finished", () => {
      left = timers();
      return left.length === 0;
    })
    .catch(() => {});
  t.deepEqual(left, []);
});
