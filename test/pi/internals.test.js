// Each test holds one of our copies of Pi's unpublished knowledge against the Pi that is installed.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import {
  createEditTool,
  createWriteTool,
  DefaultResourceLoader,
  ExtensionEditorComponent,
  ExtensionRunner,
  getPackageDir,
  initTheme,
  SessionManager,
  VERSION,
} from "@earendil-works/pi-coding-agent";
import { getKeybindings } from "@earendil-works/pi-tui";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { projectName } from "../../src/engine/index.ts";
import * as internals from "../../src/pi/internals.ts";
import { aParent } from "../support/children.js";
import { held, startPi } from "../support/pi.js";

const piModule = (path) => import(pathToFileURL(join(getPackageDir(), "dist", path)));

test("this Pi is new enough, and an older one is named in one line", (t) => {
  for (const version of [VERSION, "1.6.0", "1.10.2", "2.0.0-beta.1"])
    t.is(internals.versionProblem(version), undefined);
  for (const version of ["1.5.12", "0.73.1"])
    t.regex(internals.versionProblem(version), new RegExp(`^.*1.6.0.*${version}.*$`));
});

test.serial("a project's folder is named as Pi names its folder of sessions", async (t) => {
  const { getDefaultSessionDir } = await piModule("core/session-manager.js");
  const { home, session } = await aParent(t);
  t.is(projectName(home.cwd), basename(session.sessionManager.getSessionDir()));
  for (const cwd of ["/", "/a b/c:d\\e/", "/a/../\u00e9"]) {
    t.is(projectName(cwd), basename(getDefaultSessionDir(cwd, home.agentDir)));
  }
});

test.serial("children have the command line's built-in extensions, but for llama.cpp", async (t) => {
  const { builtInExtensions } = await piModule("extensions/index.js");
  const described = (list) => list.map(({ factory: _factory, ...description }) => description);
  t.deepEqual(
    described(internals.builtInExtensions()),
    described(builtInExtensions.filter(({ name }) => name !== "llama.cpp")),
  );
});

test.serial("a loader reuses an extension's module in the same folder, unless it loads afresh", async (t) => {
  const counter = "let loads = 0; export default () => probe.log.add(++loads);";
  const { home, probe } = await aParent(t, { files: { "extensions/counter.ts": counter } });
  const aLoader = () => new DefaultResourceLoader({ cwd: home.cwd, agentDir: home.agentDir });
  await aLoader().reload();
  await internals.loadAfresh(aLoader());
  t.deepEqual(probe.log.items, [1, 2, 1]);
});

test.serial("MCP tools and virtual models are recognized", async (t) => {
  const { isMcpToolName } = await piModule("core/mcp-servers.js");
  for (const name of ["mcp__docs__search", "mcp_docs", "read"]) t.is(internals.isMcpTool(name), isMcpToolName(name));

  const { pi, session } = await aParent(t);
  pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: () => t.fail() });
  t.true(internals.isVirtualModel(session.modelRuntime.getModel("router", "auto")));
  t.false(internals.isVirtualModel(session.model));
});

test.serial("write puts a file where we expect it", async (t) => {
  const { home } = await aParent(t);
  const given = ["a/../b", "../c", "~/d", join(home.folder, "e"), pathToFileURL(join(home.folder, "f g")).href];
  const literal = ["~/h", "@i", "file://j"];
  const places = [
    ...given.map((path) => [path, internals.resolveToolPath(path, home.cwd)]),
    ...literal.map((path) => [internals.literalToolPath(path), join(home.cwd, path)]),
  ];
  for (const [path, place] of places) {
    await createWriteTool(home.cwd).execute("call", { path, content: path });
    t.is(readFileSync(place, "utf8"), path);
  }
});

test.serial("write and edit use no spelling of a name that we do not check", async (t) => {
  const { home } = await aParent(t);
  const typed = "l'\u00e9t\u00e9\u00a01 AM.txt";
  const known = internals.toolPathSpellings(typed);
  await createWriteTool(home.cwd).execute("call", { path: typed, content: "" });
  t.true(known.includes(readdirSync(home.cwd)[0]));

  const tried = new Set();
  const missing = async (path) => {
    tried.add(basename(path));
    throw Object.assign(new Error("No such file"), { code: "ENOENT" });
  };
  const edit = createEditTool(home.cwd, { operations: { access: missing, readFile: missing, writeFile: missing } });
  await t.throwsAsync(edit.execute("call", { path: typed, edits: [{ oldText: "old", newText: "new" }] }));
  t.true(tried.size > 0);
  t.deepEqual([...tried.difference(new Set(known))], []);
});

test.serial("Pi's own disposal makes an extension's later calls throw", async (t) => {
  const { pi, session } = await aParent(t);
  session.dispose();
  t.throws(() => pi.appendEntry("late"), { message: /stale/ });
});

test.serial("a quiet disposal lets them through, to a session that is empty and has no file", async (t) => {
  const { pi, session } = await aParent(t);
  await session.prompt("Hello");
  const folder = session.sessionManager.getSessionDir();
  const files = () => readdirSync(folder).map((name) => readFileSync(join(folder, name), "utf8"));
  const recorded = files();
  internals.disposeQuietly(session);
  pi.appendEntry("late");
  t.deepEqual(session.messages, []);
  t.deepEqual(files(), recorded);
});

test.serial("usage is counted as /session counts it", async (t) => {
  const { session, model } = await aParent(t, { settings: { compaction: { keepRecentTokens: 1 } } });
  await session.prompt("One");
  await session.prompt("Two");
  model.summary("A summary.");
  await session.compact();
  const { usage } = session.sessionManager.getEntries().find(({ message }) => message?.usage).message;
  session.sessionManager.appendUsage("warming", "scripted", "main", usage);
  session.sessionManager.appendMessage({ role: "toolResult", toolCallId: "", toolName: "", content: [], usage });
  const { tokens, cost } = session.getSessionStats();
  t.true(tokens.total >= 5 * 110);
  t.deepEqual(internals.usageOf(session.sessionManager.getEntries()), { tokens, cost });
});

test.serial("a watcher of prompts learns whose each is, and when its input handlers have ended", async (t) => {
  const order = [];
  const inline = (pi) => pi.on("input", () => void order.push("handler"));
  const { session } = await aParent(t, { inline });
  const stop = internals.watchPrompts(({ sessionManager }, handling) => {
    t.is(sessionManager, session.sessionManager);
    handling.then(({ action }) => order.push(action));
  });
  await session.prompt("Watched");
  stop();
  await session.prompt("Not watched");
  t.deepEqual(order, ["handler", "continue", "handler"]);
});

test.serial("Pi has every member that is patched", async (t) => {
  const { home, session } = await aParent(t);
  const registry = session.extensionRunner.getModelRegistry();
  t.is(new DefaultResourceLoader({ cwd: home.cwd, agentDir: home.agentDir }).loaded, false);
  for (const name of ["invalidate", "emitInput", "createContext"])
    t.is(typeof ExtensionRunner.prototype[name], "function");
  for (const name of ["getApiKeyAndHeaders", "getApiKeyForProvider", "getProviderAuth"])
    t.is(typeof registry[name], "function");
});

test.serial("a loader that cannot be made to load afresh loads nothing, and says why", async (t) => {
  const { home, probe } = await aParent(t, { files: { "extensions/a.ts": "export default () => probe.log.add(1);" } });
  const loader = new DefaultResourceLoader({ cwd: home.cwd, agentDir: home.agentDir });
  delete loader.loaded;
  await t.throwsAsync(internals.loadAfresh(loader), { code: "EXECUTION_FAILED", message: /no "loaded"\. Update/ });
  t.deepEqual(probe.log.items, [1]);
});

test("a member that Pi lacks, or that cannot be written, is left as it is", (t) => {
  const registry = { getProviderAuth: "Pi's" };
  internals.replaceAuth(registry, { getProviderAuth: "ours", getApiKeyForProvider: "ours" });
  t.deepEqual(registry, { getProviderAuth: "ours" });

  const steps = [];
  const step = (name) => () => steps.push(name);
  const sessionManager = { newSession: step("emptied") };
  const session = { extensionRunner: {}, sessionManager, dispose: step("disposed"), refreshContext: step("refreshed") };
  internals.disposeQuietly(session);
  t.deepEqual([session.extensionRunner, steps], [{}, ["disposed", "emptied", "refreshed"]]);

  const components = [{ render: () => ["body"] }, Object.freeze({ render: () => ["body"] })];
  for (const component of components) internals.addHeading(component, () => "[name]");
  t.deepEqual(
    components.map((component) => component.render(80)),
    [["[name]", "body"], ["body"]],
  );
});

test("the editor is as tall as asked, and is Pi's whole dialog if it cannot be resized", (t) => {
  initTheme("dark");
  const tui = { terminal: { rows: 200 }, requestRender() {} };
  const dialog = new ExtensionEditorComponent(tui, getKeybindings(), "Title", "line\n".repeat(50), t.fail, t.fail);
  const [editor] = internals.editingArea(dialog, tui, 9);
  t.is(editor.render(40).length, 9 + 2);
  delete editor.tui;
  t.deepEqual(internals.editingArea(dialog, tui, 9), [dialog]);
});

test("a footer that reads more than the stand-in has shows the folder alone", (t) => {
  initTheme("dark");
  const footer = internals.footerOn({ sessionManager: SessionManager.inMemory("/some/folder") }, {}, true);
  t.deepEqual(footer.render(80), ["/some/folder"]);
});

test("where prompts cannot be watched, news still arrives and waits for a prompt on its way in", async (t) => {
  // Each runner still finds the method, so Pi goes on working, but the prototype seems to lack it.
  const changed = `import { ExtensionRunner } from "@earendil-works/pi-coding-agent";
    const { emitInput } = ExtensionRunner.prototype;
    if (emitInput) Object.defineProperty(ExtensionRunner.prototype, "emitInput", {
      get() { return this === ExtensionRunner.prototype ? undefined : emitInput; },
    });
    export default () => {};`;
  const holds = `export default (pi) => pi.on("input", async ({ text }, ctx) => {
    if (text === "Hold this.") await ctx.ui.confirm("Go on?", "");
  });`;
  const files = { "extensions/changed.ts": changed, "holds.ts": holds };
  const { pi, model } = await startPi(t, { files, settings: { packages: [ROOT, "./holds.ts"] } });
  const answer = held("Found it.");
  model.child("Look", answer);
  await pi.call("spawn_agent", { tasks: [{ agent: "scout", task: "Look" }], background: true });
  await answer.reached;

  const prompted = pi.prompt("Hold this.", "Seen.");
  const dialog = await pi.nextDialog();
  answer.release();
  await pi.event(({ entry }) => entry?.data?.kind === "ended");
  await pi.state();
  dialog.answer(true);
  await prompted;
  t.regex(model.parentRequests.at(-1).latest.join(), /^Hold this\..*Found it\./s);
});
