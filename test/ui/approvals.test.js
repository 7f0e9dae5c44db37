import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { bash, held } from "../support/pi.js";
import { spawnInBackground, startTui, without } from "../support/tmux.js";

const files = {
  "extensions/approve.ts": `export default (pi) => pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (toolName === "bash" && !(await ctx.ui.confirm("Allow?", input.command))) return { block: true, reason: "No" };
  });`,
};

test("an approval prompt closes either screen and the panel's selection, and is answered in plain sight", async (t) => {
  const { tui, model, home } = await startTui(t, { files });
  const steps = ["screen", "settings", "panel"].map((name) => held(bash(`touch from-${name}`)));
  model.child("Task of one", ...steps, held());
  await spawnInBackground({ tui, model }, "one");
  await tui.see("Started.", "Crew: 1 working");

  const places = [
    ["screen", () => tui.press("down", "enter"), "1 of 1"],
    ["settings", () => tui.submit("/crew"), "+ New agent"],
    ["panel", () => tui.press("down"), /^→ . one/m],
  ];
  for (const [index, [name, enter, sign]] of places.entries()) {
    await enter();
    await tui.see(sign);
    steps[index].release();
    await tui.see("[one] Allow?", `touch from-${name}`, "Waiting for your approval", without(sign));
    // Down belongs to the prompt now, and not to the panel.
    await tui.press("down");
    await tui.see("→ No", without(/^→ . one/m));
    t.false(existsSync(join(home.cwd, `from-${name}`)));
    await tui.press("up", "enter");
    await tui.see(without("Allow?"), /● one +Working/, without(/^→/m));
    t.true(existsSync(join(home.cwd, `from-${name}`)));
  }
});

test("two children's prompts come one after the other, each with its own answer", async (t) => {
  const { tui, model, home } = await startTui(t, { files, rows: 30 });
  const second = held(bash("touch from-two"));
  model.child("Task of one", bash("touch from-one"));
  model.child("Task of two", second);
  await spawnInBackground({ tui, model }, "one", "two");
  await tui.see("[one] Allow?");
  second.release();
  t.regex(await tui.see("Crew: 2 waiting for you"), /\[one\] Allow\?/);
  await tui.press("enter");
  await tui.see("[two] Allow?");
  await tui.press("down", "enter");
  await tui.see("Crew: 2 finished");
  t.deepEqual([existsSync(join(home.cwd, "from-one")), existsSync(join(home.cwd, "from-two"))], [true, false]);
});

test("the program status is the parent's: done while a child works, and blocked by a child's prompt", async (t) => {
  const { tui, model, home } = await startTui(t, { files, env: { PI_PROGRAM_STATUS: "1" } });
  const output = join(home.folder, "output");
  const states = () => (existsSync(output) && readFileSync(output, "utf8").match(/(?<=\]7501;state=)\w+/g)) || [];
  const step = held(bash("true"));
  model.child("Task of one", step, held());
  await tui.record(output);
  await spawnInBackground({ tui, model }, "one");
  await Promise.all([step.reached, tui.see("Crew: 1 working", () => states().includes("done"))]);
  step.release();
  await tui.see("[one] Allow?");
  await tui.press("enter");
  await tui.see(() => states().length >= 4);
  t.deepEqual(states(), ["working", "done", "blocked", "done"]);
});
