import { writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { bash, call, held, tokens } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { openTui, spawnInBackground, startTui, without } from "../../support/tmux.js";

const STAMP = `import { Text } from "@earendil-works/pi-tui";
export default (pi) => pi.registerTool({
  name: "stamp", label: "Stamp", description: "Stamps", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "plain stamp" }] }),
  renderResult: () => new Text("fancy stamp", 0, 0),
});`;
const HELPER = { "agents/helper.md": "Help.", "extensions/stamp.ts": STAMP };

test("the screen shows live output, the talk with the parent and Pi's footer, also after a restart", async (t) => {
  const repo = aRepo(t);
  const { tui, model, home } = await startTui(t, { cwd: repo.path, files: HELPER, rows: 70, columns: 100 });
  const gate = join(home.folder, "gate");
  const rest = held(" second half.");
  model.child(
    "Task of one",
    [call("stamp"), call("notify_parent", { message: "On my way" })],
    [bash("echo quick"), bash(`echo so-$((40 + 2))-far; until test -e ${gate}; do sleep 0.1; done`)],
    call("ask_parent", { question: "Red or blue?" }),
    ["First half,", rest, tokens({ input: 500, cacheRead: 1500 })],
  );
  model.parentOn("Red or blue?", call("send_agent", { name: "one", message: "Blue, please" }));
  await spawnInBackground({ tui, model }, { name: "one", agent: "helper", context: "fork" });
  await tui.see(/one +bash ([2-9]s|\d\ds|\dm \d\ds) · echo/, "Started.");
  model.parent(call("send_agent", { name: "one", message: "Mind the gap" }), "Sent.");
  await tui.submit("Tell it");
  await tui.see("Sent.");

  await tui.press("down", "enter");
  const running = await tui.see("1 of 1", "so-42-far", /quick\s+Took/, "Elapsed", "(main)");
  t.true(Number(/Elapsed ([\d.]+)|Elapsed \d+m/.exec(running)[1] ?? 60) >= 2, "the clock began with the command");
  t.regex(running, /From the main agent\s+Task of one.*fancy stamp.*Told the main agent\s+On my way/s);
  t.notRegex(running, /Delegate/);
  writeFileSync(gate, "");
  await tui.see("First half,", without("second half."));
  rest.release();

  const talk =
    /Took.*From the main agent\s+Mind the gap.*Asked the main agent\s+Red or blue\?.*From the main agent\s+Blue, please/s;
  const footer = /^↑800 ↓40 R1\.5k CH75\.0% \$0\.01[34] 1\.0%\/200k \(auto\) +main • thinking off$/m;
  await tui.see("Finished", "First half, second half.", "fancy stamp", talk, footer);

  await tui.quit();
  const reopened = await openTui(t, home, { args: ["--continue"], rows: 70, columns: 100 });
  await reopened.see("Crew: 1 finished");
  await reopened.press("down", "enter");
  t.notRegex(await reopened.see("1 of 1", "plain stamp", "(main)", talk, footer), /fancy|Delegate/);
});

test("a fork's footer leaves the parent's tokens out, and control sequences never reach the terminal", async (t) => {
  const settings = { tuiMode: "regular" };
  const { tui, model } = await startTui(t, { settings, rows: 30 });
  model.parent(["Hello.", tokens({ input: 9000 })]);
  await tui.submit("Greet");
  await tui.see("Hello.");
  const hostile = "\x1b]2;owned\x07\x1b[2J漢字";
  const words = Array.from({ length: 900 }, (_, index) => `w${index}`).join(" ");
  model.child("Task of one", call("notify_parent", { message: hostile }), `${hostile}\n\n${words}`);
  await spawnInBackground({ tui, model }, { name: "one", context: "fork" });
  await tui.see("Crew: 1 finished", "\\x1b]2;owned\\x07\\x1b[2J漢字");
  await tui.press("down", "enter", "g");
  await tui.see("1 of 1", "\\x1b]2;owned\\x07\\x1b[2J漢字", /^↑200 ↓20 \$0\.004 /m, without("Hello."));

  await tui.press("space");
  const [, word] = /^ (w\d+) /m.exec(await tui.see(/^ \d+% /m));
  const firstLine = (screen) => screen.split("\n")[2].split(" ");
  for (const columns of [20, 47, 80]) {
    await tui.resize(columns, 30);
    const screen = await tui.see(
      new RegExp(`^─{${columns}}\n`, "m"),
      (shown) => shown.split("\n")[0].length === columns - 1,
    );
    t.true(firstLine(screen).includes(word), screen);
  }
  t.notRegex(await tui.title(), /owned/);
});

const DECORATE = `import { Text } from "@earendil-works/pi-tui";
export default (pi) => {
  pi.registerMarkdownTransformer((text, { messageType }) => text.replace("WHO", messageType));
  pi.registerEntryRenderer("note", ({ data }, { expanded }) => new Text(\`\${expanded ? "long" : "short"} \${data}\`));
  pi.registerEntryRenderer("broken", () => { throw new Error("no pen"); });
  pi.on("session_start", () => pi.appendEntry("note", "opening"));
  pi.on("agent_end", () => {
    if (!pi.getActiveTools().includes("ask_parent")) return;
    pi.appendEntry("broken");
    pi.appendEntry("note", "closing\\x1b[2J");
  });
};`;

test("extensions' Markdown transformers and entry renderers apply, also after the child has ended", async (t) => {
  const { tui, model } = await startTui(t, { files: { ...HELPER, "extensions/decorate.ts": DECORATE }, rows: 40 });
  const rest = held(" The end.");
  model.child("Task of", ["Said by WHO.", rest]);
  await spawnInBackground({ tui, model }, { name: "one", agent: "helper", task: "Task of WHO" });
  await Promise.all([rest.reached, tui.see("Started.")]);
  await tui.press("down", "enter");
  await tui.see("1 of 1", /short opening.*Task of user.*Said by assistant\./s);
  rest.release();
  await tui.see("Finished", "The end.");
  await tui.press("escape");
  await tui.see(without("1 of 1"));
  await tui.press("enter", "ctrl+o");
  t.regex(
    await tui.see("long closing\\x1b[2J"),
    /long opening.*Task of user.*Said by assistant\. The end\..*\[broken\] renderer failed: no pen/s,
  );
});

for (const keys of ["plain", "kitty"]) {
  test(`ctrl+t begins a message in Pi's input, and the conversation shows it as the user's, with ${keys} keys`, async (t) => {
    const { tui, model } = await startTui(t, { keys, rows: 30 });
    const [before, after] = [held(), held()];
    model.child("Task of api", before, after);
    await spawnInBackground({ tui, model }, "api");
    await Promise.all([before.reached, tui.see("Started.")]);
    await tui.press("down", "enter");
    await tui.see("ctrl+t tell");
    await tui.press("ctrl+t", ..."--now", "space", ..."Stop");
    await tui.see(/^\/crew tell api --now Stop$/m, without("ctrl+t tell"));
    await tui.press("enter");
    t.regex((await after.reached).latest.at(-1), /\nStop\n/);
    await tui.see("api was interrupted, and goes on with this: Stop");
    await tui.press("down", "enter");
    await tui.see(/From pi-crews\s+The step .*\s+From you\s+Stop\n/);
  });
}
