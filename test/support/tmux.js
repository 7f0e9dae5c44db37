// A real Pi's TUI in tmux (scripts/scripted/tmux.ts), ended with the test.
//
//   const { tui, model } = await startTui(t, { columns: 80, rows: 24, keys: "kitty" });   // and the options of pi.js
//   await tui.submit("/crew");
//   await tui.press("down", "enter");
//   await tui.see("Ready", without("Cannot"));   // texts, patterns or tests of the screen; resolves with the screen
//
// `keys` is how the terminal encodes them: "plain", "application" (cursor keys) or "kitty" (with releases).
import { join } from "node:path";
import { TmuxPi } from "../../scripts/scripted/tmux.ts";
import { aHome, call } from "./pi.js";

export { ENCODINGS, kitty, without } from "../../scripts/scripted/tmux.ts";

let opened = 0;

/** A Pi in a home that exists, such as one that reopens a session. */
export async function openTui(t, home, { columns, rows, keys, ...launch } = {}) {
  const tui = new TmuxPi(join(home.folder, `tmux-${opened++}`));
  t.teardown(() => tui.quit());
  await tui.start(home.launch(launch), { columns, rows, keys });
  return tui;
}

export async function startTui(t, { columns, rows, keys, ...options } = {}) {
  const home = await aHome(t, options);
  return { home, model: home.model, tui: await openTui(t, home, { columns, rows, keys }) };
}

/** Has the parent start these children in the background. Each task is its name, unless it says otherwise. */
export function spawnInBackground({ tui, model }, ...children) {
  const tasks = children.map((child) => {
    const task = typeof child === "string" ? { name: child } : child;
    return { agent: "reviewer", task: `Task of ${task.name}`, ...task };
  });
  model.parent(call("spawn_agent", { tasks, background: true }), "Started.");
  return tui.submit("Delegate");
}

/** Moves the cursor of a `/crew` list to the row that starts with `label`, and presses Enter. */
export async function choose(tui, label) {
  const rows = (screen) => [...screen.matchAll(/^ ([→ ]) (\S.*)/gm)];
  const cursor = (screen) => rows(screen).findIndex(([, mark]) => mark === "→");
  const wanted = (screen) => rows(screen).findIndex(([, , text]) => text.startsWith(label));
  const before = await tui.see((screen) => cursor(screen) >= 0 && wanted(screen) >= 0);
  const distance = wanted(before) - cursor(before);
  if (distance !== 0) await tui.press(...Array(Math.abs(distance)).fill(distance < 0 ? "up" : "down"));
  const chosen = await tui.see((screen) => wanted(screen) >= 0 && cursor(screen) === wanted(screen));
  await tui.press("enter");
  await tui.see((screen) => screen !== chosen);
}
