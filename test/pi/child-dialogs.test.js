import test from "ava";
import { Log } from "../../scripts/scripted/log.ts";
import { aParent, extension, NEVER } from "../support/children.js";
import { bash } from "../support/pi.js";

/** Lets a command run if `probe.ask` says so. */
const POLICY = extension((pi, probe) =>
  pi.on("tool_call", async ({ input }, ctx) =>
    (await probe.ask(ctx, input.command)) ? undefined : { block: true, reason: "Refused" },
  ),
);

/** A parent whose screen lists each dialog. As in Pi, a signal closes all but the editor. */
async function withScreen(t, ask = ({ ui }, command) => ui.confirm("Run it?", command), more = {}) {
  const shown = new Log();
  const dialog = (kind) => (title, detail, options) =>
    new Promise((answer) => {
      const entry = { kind, title, detail, answer, signal: options?.signal };
      options?.signal.addEventListener("abort", () => answer(undefined));
      shown.add(entry);
    });
  const ui = {
    ...Object.fromEntries(["confirm", "select", "input", "editor"].map((kind) => [kind, dialog(kind)])),
    ...more,
  };
  const parent = await aParent(t, { ui, files: { "extensions/policy.js": POLICY } });
  parent.probe.ask = ask;
  return { ...parent, shown: shown.items, nth: (index) => shown.find(Boolean, index) };
}

const approvals = (child) => child.events.items.map(({ kind }) => kind).filter((kind) => kind.startsWith("approval"));
const asking = (child) => child.events.find(({ kind }) => kind === "approval-started");

test.serial("prompts carry the child's name and are shown one at a time", async (t) => {
  const { open, shown, nth } = await withScreen(t);
  const [api, docs] = [await open({ name: "api", inWorktree: true }), await open({ name: "docs" })];
  const first = api.does(bash("echo one"));
  await asking(api);
  const second = docs.does(bash("echo two"));
  await asking(docs);
  await new Promise(setImmediate);
  t.like(shown, { length: 1, 0: { title: "[api] Run it?", detail: "echo one" } });

  shown[0].answer(true);
  t.like(await nth(1), { title: "[docs] Run it?", detail: "echo two" });
  shown[1].answer(false);
  t.deepEqual([(await first).results, (await second).results], [["one\n"], ["Refused"]]);
  t.deepEqual(approvals(docs), ["approval-started", "approval-ended"]);
});

test.serial("stopping a child closes its prompt, or takes it out of the line", async (t) => {
  const { open, shown, nth } = await withScreen(t);
  const children = [await open(), await open(), await open({ name: "last" })];
  const runs = [];
  for (const child of children) {
    runs.push(child.does(bash("echo ran")));
    await asking(child);
  }
  for (const index of [1, 0]) {
    children[index].stop.abort();
    t.like(await runs[index], { kind: "stopped", results: ["Operation aborted"] });
    t.true(children[index].watch.session().isIdle);
    t.deepEqual(approvals(children[index]), ["approval-started", "approval-ended"]);
  }
  t.true(shown[0].signal.aborted);
  t.like(await nth(1), { title: "[last] Run it?" });
  shown[1].answer(true);
  t.like(await runs[2], { results: ["ran\n"] });
});

test.serial("an editor that an RPC client still shows holds neither the stop nor the line", async (t) => {
  const { open, shown, nth } = await withScreen(t, ({ ui }, command) => ui.editor("Edit it", command));
  const [stopped, next] = [await open(), await open({ name: "next" })];
  const first = stopped.does(bash("echo one"));
  await nth(0);
  const second = next.does(bash("echo two"));
  await asking(next);
  stopped.stop.abort();
  t.like(await first, { kind: "stopped", results: ["Operation aborted"] });
  t.like(await nth(1), { kind: "editor", title: "[next] Edit it" });
  shown[0].answer("a late answer");
  shown[1].answer("yes");
  t.like(await second, { results: ["two\n"] });
});

test.serial("a child can ask and notify, and cannot change the status line, widgets or theme", async (t) => {
  const calls = [];
  const recorded = ["notify", "setStatus", "setWidget", "setTheme", "setTitle", "setFooter", "setEditorText"];
  const screen = Object.fromEntries(recorded.map((name) => [name, (...args) => calls.push([name, ...args])]));
  const ask = async ({ ui, mode, hasUI }) => {
    for (const name of recorded) ui[name](`${mode} ${hasUI}`, "info");
    return (await ui.select("Pick", ["a", "b"])) === "b" && (await ui.input("Type", "hint")) === "typed";
  };
  const { open, nth } = await withScreen(t, ask, screen);
  const running = (await open({ name: "api" })).does(bash("echo ran"));
  t.like(await nth(0), { title: "[api] Pick", detail: ["a", "b"] });
  (await nth(0)).answer("b");
  t.like(await nth(1), { title: "[api] Type", detail: "hint" });
  (await nth(1)).answer("typed");
  t.like(await running, { results: ["ran\n"] });
  t.deepEqual(calls, [["notify", "[api] rpc true", "info"]]);
});

test.serial("an extension's own component is named, may open a dialog, and is closed by a stop", async (t) => {
  const drawn = Promise.withResolvers();
  let closed;
  const custom = (factory) => {
    closed = new Promise((done) => drawn.resolve(factory({}, { fg: (_color, text) => text }, {}, done)));
    return closed;
  };
  const ask = ({ ui }) => ui.custom(() => ({ render: () => ["Allow?"], handleInput: () => ui.confirm("Sure?", "") }));
  const { open, nth } = await withScreen(t, ask, { custom });
  const child = await open({ name: "api" });
  const running = child.does(bash("echo ran"));
  const component = await drawn.promise;
  t.deepEqual(component.render(80), ["[api]", "Allow?"]);
  component.handleInput("y");
  t.like(await nth(0), { title: "[api] Sure?" });
  child.stop.abort();
  t.like(await running, { kind: "stopped", results: ["Operation aborted"] });
  t.is(await closed, undefined);
});

test.serial("with no screen, a child's extensions know it, and a confirmation is a no", async (t) => {
  const { open, probe } = await aParent(t, { files: { "extensions/policy.js": POLICY } });
  probe.ask = ({ ui, hasUI, mode }) => probe.log.add({ hasUI, mode }) ?? ui.confirm("Run it?", "");
  t.like(await (await open()).does(bash("echo ran")), { results: ["Refused"] });
  t.deepEqual(probe.log.items, [{ hasUI: false, mode: "print" }]);
});

test.serial("a command outside the conversation needs the same approval, and a stop closes its prompt", async (t) => {
  const { open, nth } = await withScreen(t);
  const { session } = await open({ name: "api", inWorktree: true });
  const refused = session.runCommand("echo ran", 60, NEVER);
  t.like(await nth(0), { title: "[api] Run it?", detail: "echo ran" });
  (await nth(0)).answer(false);
  const noExit = { exitCode: null, timedOut: false, wholeOutputPath: undefined };
  t.deepEqual(await refused, { ...noExit, output: "Refused", blocked: true });

  const stop = new AbortController();
  const stopped = session.runCommand("echo ran", 60, stop.signal);
  await nth(1);
  stop.abort();
  t.deepEqual(await stopped, { ...noExit, output: "Operation aborted", blocked: false });
});
