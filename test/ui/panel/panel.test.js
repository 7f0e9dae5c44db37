import test from "ava";
import { bash, call, failure, held } from "../../support/pi.js";
import { ENCODINGS, kitty, spawnInBackground, startTui, without } from "../../support/tmux.js";

const lines = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => `- line ${from + index}.\n`).join("");
const numbers = (screen) => [...screen.matchAll(/line (\d+)\./g)].map(([, number]) => Number(number));
const startsAt = (number) =>
  Object.assign((screen) => numbers(screen)[0] === number, { toString: () => `line ${number} first` });
const cursorOn = (name) => new RegExp(`^→ . ${name} `, "m");
const WHEEL_DOWN = "\x1b[<65;10;10M";
const noCursor = without(/^→/m);
const order = (screen) => [...screen.matchAll(/^[→ ] [!?●○✓✗■↻] (\w+) .*\$\d/gm)].map(([, name]) => name);

for (const keys of Object.keys(ENCODINGS)) {
  test(`every key of the panel and of the conversation screen works with ${keys} key codes`, async (t) => {
    const { tui, model } = await startTui(t, { keys });
    const [more, last] = [held([lines(101, 103), held()]), held()];
    model.child("Task of one", [lines(1, 100), more]);
    model.child("Task of two", bash("seq -f 'row %g' 20"), last);
    await spawnInBackground({ tui, model }, "one", "two");
    await Promise.all([more.reached, last.reached, tui.see("Started.", "Crew: 2 working")]);

    await tui.press("down");
    await tui.see(cursorOn("one"));
    await tui.press("down", "down");
    await tui.see(cursorOn("two"));
    await tui.press("up");
    await tui.see(cursorOn("one"));
    await tui.press("up");
    await tui.see(noCursor);
    await tui.press("down");
    await tui.see(cursorOn("one"));
    await tui.press("escape");
    await tui.see(noCursor);
    await tui.press("down", "q");
    await tui.see(noCursor, /^q$/m);
    await tui.press("down", "z");
    await tui.see(noCursor, /^qz$/m);
    await tui.press("backspace", "backspace", "down", "enter");

    const [end] = numbers(await tui.see("1 of 2", "line 100."));
    await tui.press("up");
    const page = numbers(await tui.see(startsAt(end - 1), /^ \d+% /m)).length;
    for (const [key, first] of [
      ["b", end - 1 - page],
      ["B", end - 1 - 2 * page],
      ["pageUp", end - 1 - 3 * page],
      ["space", end - 1 - 2 * page],
      ["pageDown", end - 1 - page],
      ["down", end - page],
      ["g", 1],
      ["G", end],
      ["home", 1],
      ["end", end],
    ]) {
      await tui.press(key);
      t.is(/^ Top /m.test(await tui.see(startsAt(first))), first === 1, key);
    }

    await tui.press("b", "right");
    await tui.see("2 of 2", "row 20", without(/row 9\b/));
    await tui.press("ctrl+o");
    await tui.see(/row 9\b/);
    await tui.press("ctrl+o");
    await tui.see(without(/row 9\b/));
    await tui.press("right", "left");
    const [reading] = numbers(await tui.see("1 of 2", /^ \d+% /m, without("New output below.")));
    t.true(reading < end - 10);
    more.release();
    await tui.see("New output below.", startsAt(reading));
    await tui.press("G");
    await tui.see("line 103.", without("New output below."));

    await tui.press("right", "ctrl+x");
    await tui.see("Stop two?");
    await tui.press("escape");
    await tui.see("2 of 2", without("Stop two?"));
    await tui.press("ctrl+x", "enter");
    await Promise.all([last.dropped, tui.see(/two reviewer +Stopped/)]);
    const news = await model.requested(({ from, latest }) => from === "parent" && /cancelled/.test(latest.join()));
    t.regex(news.latest.join(), /two/);
    await tui.press("escape");
    await tui.see(cursorOn("two"), /● one +Working/);
  });
}

test("rows go by urgency, stay put while the user is inside, and shrink to one line when all have ended", async (t) => {
  const { tui, model } = await startTui(t, { keys: "kitty", rows: 40 });
  const [slow, asking, parent, late] = [
    held(),
    held(call("ask_parent", { question: "Which port?" })),
    held(call("spawn_agent", { tasks: [{ agent: "scout", name: "late", task: "Task of late" }], background: true })),
    held(),
  ];
  model.child("Task of slow", slow);
  model.child("Task of curious", asking);
  model.child("Task of broken", failure("No such model"));
  model.child("Task of late", late);
  model.parentOn("No such model", parent);
  await spawnInBackground({ tui, model }, "broken", "slow", "curious");
  t.deepEqual(order(await tui.see("Crew: 2 working, 1 finished")), ["slow", "curious"]);

  await tui.type(kitty("down", "press") + kitty("down", "repeat") + kitty("down", "release"));
  await tui.see(cursorOn("curious"), /✗ broken +Failed · The model request failed/);
  asking.release();
  parent.release();
  const inside = await tui.see(/curious +Asked the main agent · Which port\?/, /late +Working/, cursorOn("curious"));
  t.deepEqual(order(inside), ["slow", "curious", "broken", "late"]);
  await tui.press("escape", "down");
  await tui.see((screen) => order(screen).join() === "curious,slow,late,broken");

  await tui.press("escape");
  await tui.submit("/crew cancel curious");
  late.release();
  await tui.see("Crew: 1 working, 3 finished");
  slow.release();
  const finished = /^Crew: 4 finished {2}down look back +1 failed · (\$0\.\d+)$/m;
  await tui.see(finished, (screen) => screen.trimEnd().endsWith(`\ncrew ${finished.exec(screen)[1]}`));
  await tui.press("h");
  await tui.see(/^h$/m, without("Crew: 4"));
  await tui.press("backspace");
  await tui.see(without(/^h$/m), without("Crew: 4"));
  await tui.press("down");
  await tui.see(cursorOn("broken"));

  await tui.press("escape");
  const again = held();
  model.child("Task of slow", again);
  model.parent(call("send_agent", { name: "slow", message: "Once more" }));
  await tui.submit("Again");
  await again.reached;
  await tui.press("h");
  await tui.see(/^h$/m);
  again.release();
  await tui.see(/^h$/m, "Crew: 4 finished  down look back");
});

test("keys follow Pi's key settings, and the letter keys and the wheel work beside them", async (t) => {
  const keybindings = {
    "tui.select.down": "ctrl+n",
    "tui.select.confirm": "ctrl+y",
    "tui.altScreen.top": "ctrl+a",
    "app.tools.expand": "ctrl+e",
  };
  const { tui, model } = await startTui(t, { files: { "keybindings.json": JSON.stringify(keybindings) } });
  model.child("Task of one", lines(1, 100));
  await spawnInBackground({ tui, model }, "one");
  await tui.see("Crew: 1 finished  ctrl+n look back");
  await tui.press("ctrl+n", "ctrl+y");
  await tui.see("1 of 1", "line 100.", "ctrl+e expand");
  await tui.press("ctrl+a");
  await tui.see(startsAt(1));
  await tui.type(WHEEL_DOWN.repeat(12));
  await tui.see(/^ \d+% /m);
  await tui.press("G");
  t.regex(await tui.see("line 100."), /up\/ctrl\+n scroll/);
});

test("the panel comes back once after /reload, and is gone in a new session", async (t) => {
  const { tui, model } = await startTui(t, { keys: "kitty" });
  const step = held();
  model.child("Task of one", step);
  await spawnInBackground({ tui, model }, "one");
  await Promise.all([step.reached, tui.see("Started.", "Crew: 1 working")]);
  await tui.submit("/reload");
  t.is((await tui.see("Reloaded", "Crew: 1 finished")).match(/^Crew:/gm).length, 1);
  await tui.press("down", "enter");
  await tui.see("1 of 1", "Failed", "Task of one");
  await tui.press("escape", "escape");
  await tui.submit("/new");
  await tui.see("New session", without("Crew:"), without("crew $"));
  await tui.press("down", "q");
  t.notRegex(await tui.see(/^q$/m), /Crew:/);
});

test("the spawn row shows the names that two children of one agent got", async (t) => {
  const { tui, model } = await startTui(t, { rows: 40 });
  await spawnInBackground({ tui, model }, { task: "First" }, { task: "Second" });
  t.regex(await tui.see("Started."), /reviewer +First\s+reviewer-2 +Second/);
});
