import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome } from "../../support/pi.js";
import { choose, openTui, startTui, without } from "../../support/tmux.js";

const TESTER = [
  "---",
  "# Kept by hand.",
  "description:   Runs the tests   # aligned on purpose",
  "color: { fg: 'red',bg: blue }",
  "tools: read, bash, mcp__docs__*",
  "budgetMinutes: 10 # enough",
  "---",
  "Run the tests.",
  "",
].join("\r\n");

const type = (tui, text) => tui.type(`\x15${text}`);

test("each setting saves at once, changes only its own field, and never makes an invalid agent", async (t) => {
  const home = await aHome(t, { files: { "agents/tester.md": TESTER, "editor.sh": 'echo Outside. > "$1"' } });
  const tui = await openTui(t, home, { rows: 30, env: { VISUAL: `sh ${join(home.agentDir, "editor.sh")}` } });
  const saved = () => readFileSync(join(home.agentDir, "agents", "tester.md"), "utf8");
  await tui.submit("/crew");
  await tui.see("Your crew. Your rules. Their work.", /\$0\.00/, /tester +User +Runs the tests/, without("Cleanup"));
  for (const [columns, rows, logo] of [
    [39, 24, false],
    [40, 24, true],
    [40, 23, false],
    [80, 30, true],
  ]) {
    await tui.resize(columns, rows);
    await tui.see(new RegExp(`^─{${columns}}$`, "m"), logo ? "Your crew." : /^ Crew /);
  }
  await choose(tui, "tester");
  await tui.see("Ready: scripted/main, thinking off", without("Setup"));

  await choose(tui, "Time budget");
  await type(tui, "1441");
  await tui.see("Expected a whole number from 1 to 1440", without("enter save"));
  await tui.press("enter", "backspace", "backspace");
  await tui.see("> 14", "enter save");
  t.is(saved(), TESTER);
  await tui.press("enter");
  await tui.see(/Time budget +14 min/, "Saved.");
  t.is(saved(), TESTER.replace("10 #", "14 #"));

  await choose(tui, "Thinking");
  await tui.see("high", without("xhigh"));
  await choose(tui, "high");
  await tui.see("thinking high");
  await choose(tui, "Model");
  await tui.type("sml");
  await tui.see("→ scripted/small", without("scripted/main"));
  await tui.press("escape");
  await tui.see("scripted/main", "tester › Model");
  await choose(tui, "scripted/small");
  await tui.see("Cannot start now: scripted/small does not support");
  await choose(tui, "Thinking");
  await tui.see("off", without("high"));
  await choose(tui, "Same as main agent");
  await tui.see("Ready: scripted/small");
  t.notRegex(saved(), /thinkingLevel/);

  await choose(tui, "Workspace");
  await choose(tui, "Own Git worktree");
  await tui.see(/Copy ignored +Dependencies, unless Setup is set/);
  await choose(tui, "Copy ignored");
  await tui.type("[]\r");
  await tui.see(/Copy ignored +\[\]/);
  t.regex(saved(), /^worktreeIncludes: \[\]\r$/m);
  for (const [label, command] of [
    ["Setup", "npm ci"],
    ["Check", "npm test # all"],
  ]) {
    await choose(tui, label);
    await tui.type(`${command}\r`);
    await tui.see(new RegExp(`${label} +${command}`));
  }

  const valid = saved();
  await choose(tui, "Tools");
  await tui.see(/\[x\] mcp__docs__\* +not a tool of this session/, "[ ] write", without("spawn_agent"));
  await tui.type("bash \r");
  await tui.see(/Add\s+bash\s+to/, "[ ] bash");
  t.is(saved(), valid);
  await tui.type(" \x15grep \r");
  await tui.see(/Tools +read, mcp__docs__\*, bash, grep/);

  await choose(tui, "Instructions");
  await tui.see("Run the tests.", "external editor");
  await tui.press("ctrl+g");
  await tui.see("Outside.");
  await tui.type(" Inside.\r");
  await tui.see(/Instructions +Outside\. Inside\./);
  t.true(saved().startsWith(TESTER.slice(0, TESTER.indexOf("tools:"))));
  t.regex(saved(), /^budgetMinutes: 14 # enough\r$/m);

  await choose(tui, "Time budget");
  await type(tui, "\r");
  await tui.see(/Time budget +30 min/);
  t.notRegex(saved(), /budgetMinutes/);
});

test("a bundled agent is changed beside its file, and agents are made and deleted", async (t) => {
  const files = { "agents/broken.md": "---\nisolation: sandbox\n---\nText" };
  const { tui, home } = await startTui(t, { files, keys: "kitty", rows: 30, env: { PI_CREWS_TRUST_PROJECT: "1" } });
  const userFiles = () => readdirSync(join(home.agentDir, "agents"));
  await tui.submit("/crew");
  await choose(tui, "scout");
  await tui.see("Ready", without("Delete"));
  await choose(tui, "Instructions");
  await tui.see("external editor");
  await tui.press("enter");
  await choose(tui, "Description");
  await type(tui, "Looks around\r");
  await tui.see("scout Edited built-in");
  t.deepEqual(userFiles(), ["broken.md", "scout.yml"]);
  await choose(tui, "Delete");
  await tui.see("The built-in scout takes over.", "scout.yml");
  await tui.press("enter");
  await tui.see("Deleted scout.", /scout +Built-in/);

  await choose(tui, "broken");
  await tui.see("broken cannot be used", '"sandbox"');
  await tui.press("enter");
  await tui.see("No agent takes its place.");
  await tui.press("enter");
  await tui.see("Deleted broken.");
  t.deepEqual(userFiles(), []);

  await choose(tui, "+ New agent");
  await tui.type("My Agent");
  await tui.see("lowercase letters");
  await type(tui, "worker\r");
  await tui.see("There is already an agent named worker.");
  await type(tui, "docs\rWrites docs\r");
  await tui.see(/All projects +~\/\.pi\/agent\/agents/, /This project only +\.pi\/agents/);
  await choose(tui, "This project only");
  await tui.see("docs Project", /Model +Same as main agent/);
  const path = join(home.cwd, ".pi", "agents", "docs.md");
  t.true(existsSync(path));

  const damaged = "---\ntools: [read\n---\n";
  writeFileSync(path, damaged);
  await choose(tui, "Description");
  await tui.type(" well\r");
  await tui.see("docs.md", "> Writes docs well");
  t.is(readFileSync(path, "utf8"), damaged);
  for (const page of ["docs Project", "+ New agent", "/200k"]) {
    await tui.press("escape");
    await tui.see(page);
  }
});

test("the first page says why the git store is in use", async (t) => {
  const { tui } = await startTui(t, { rows: 30, env: { PI_CREWS_STORE: "git" } });
  await tui.submit("/crew");
  t.regex(await tui.see("git store"), /Object store\n +git +PI_CREWS_STORE asks for it/);
});
