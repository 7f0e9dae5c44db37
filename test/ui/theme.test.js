import test from "ava";
import { bash, thinking, write } from "../support/pi.js";
import { choose, spawnInBackground, startTui, without } from "../support/tmux.js";

const SWITCH = `export default (pi) => pi.on("session_start", (_event, { ui }) => {
  ui.onTerminalInput((key) => {
    const name = { L: "light", D: "dark" }[key];
    if (name) ui.setTheme(name);
    return { consume: name !== undefined };
  });
});`;

const coloursOf = (screen) => new Set(screen.match(/(?<=[34]8;2;)\d+;\d+;\d+/g));

test("a screen that is open when the theme changes keeps no colour of the old one", async (t) => {
  const files = { "extensions/switch.ts": SWITCH, "agents/helper.md": "Help." };
  const { tui, model } = await startTui(t, { files, settings: { theme: "dark" }, rows: 50 });
  model.child("Task of one", [thinking("Hm."), bash("echo hi"), write("a.ts", "let a = 1;")], "All `done`.");
  await spawnInBackground({ tui, model }, { name: "one", agent: "helper" });
  await tui.see("Crew: 1 finished", "Done.");

  async function switchTheme(key) {
    const before = coloursOf(await tui.screen({ colours: true }));
    t.true(before.size > 2);
    await tui.type(key);
    await tui.seeInColour((screen) => coloursOf(screen).isDisjointFrom(before));
  }

  await tui.press("down");
  await tui.see("enter open");
  await switchTheme("L");
  await tui.press("enter");
  await tui.see("1 of 1", "All done.");
  await switchTheme("D");
  await tui.press("escape");
  await tui.see(without("1 of 1"));
  await tui.submit("/crew");
  await choose(tui, "helper");
  await choose(tui, "Model");
  await tui.see("✓");
  await switchTheme("L");
  await tui.press("escape");
  await choose(tui, "Instructions");
  await tui.see("external editor");
  await switchTheme("D");
});
