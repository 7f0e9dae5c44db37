// Each test holds one of our copies of Pi's unpublished knowledge against the Pi that is installed.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import {
  createEditTool,
  createWriteTool,
  DefaultResourceLoader,
  getPackageDir,
  VERSION,
} from "@earendil-works/pi-coding-agent";
import test from "ava";
import * as facts from "../../src/pi/internals.ts";
import { aParent } from "../support/children.js";

const piModule = (path) => import(pathToFileURL(join(getPackageDir(), "dist", path)));

test.serial("this Pi is new enough, and an older one is named in one line", (t) => {
  for (const version of [VERSION, "1.6.0", "1.10.2", "2.0.0-beta.1"]) t.is(facts.versionProblem(version), undefined);
  for (const version of ["1.5.12", "0.73.1"])
    t.regex(facts.versionProblem(version), new RegExp(`^.*1.6.0.*${version}.*$`));
});

test.serial("a project's folder is named as Pi names its folder of sessions", async (t) => {
  const { getDefaultSessionDir } = await piModule("core/session-manager.js");
  const { home, session } = await aParent(t);
  t.is(facts.projectFolderName(home.cwd), basename(session.sessionManager.getSessionDir()));
  for (const cwd of ["/", "/a b/c:d\\e/", "/a/../\u00e9"]) {
    t.is(facts.projectFolderName(cwd), basename(getDefaultSessionDir(cwd, home.agentDir)));
  }
});

test.serial("children have the command line's built-in extensions, but for llama.cpp", async (t) => {
  const { builtInExtensions } = await piModule("extensions/index.js");
  const described = (list) => list.map(({ factory: _factory, ...description }) => description);
  t.deepEqual(
    described(facts.builtInExtensions()),
    described(builtInExtensions.filter(({ name }) => name !== "llama.cpp")),
  );
});

test.serial("a loader reuses an extension's module in the same folder, unless it loads afresh", async (t) => {
  const counter = "let loads = 0; export default () => probe.log.add(++loads);";
  const { home, probe } = await aParent(t, { files: { "extensions/counter.ts": counter } });
  const aLoader = () => new DefaultResourceLoader({ cwd: home.cwd, agentDir: home.agentDir });
  await aLoader().reload();
  await facts.loadAfresh(aLoader());
  t.deepEqual(probe.log.items, [1, 2, 1]);
});

test.serial("MCP tools and virtual models are recognized", async (t) => {
  const { isMcpToolName } = await piModule("core/mcp-servers.js");
  for (const name of ["mcp__docs__search", "mcp_docs", "read"]) t.is(facts.isMcpTool(name), isMcpToolName(name));

  const { pi, session } = await aParent(t);
  pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: () => t.fail() });
  t.true(facts.isVirtualModel(session.modelRuntime.getModel("router", "auto")));
  t.false(facts.isVirtualModel(session.model));
});

test.serial("write puts a file where we expect it", async (t) => {
  const { home } = await aParent(t);
  const given = ["a/../b", "../c", "~/d", join(home.folder, "e"), pathToFileURL(join(home.folder, "f g")).href];
  const literal = ["~/h", "@i", "file://j"];
  const places = [
    ...given.map((path) => [path, facts.resolveToolPath(path, home.cwd)]),
    ...literal.map((path) => [facts.literalToolPath(path), join(home.cwd, path)]),
  ];
  for (const [path, place] of places) {
    await createWriteTool(home.cwd).execute("call", { path, content: path });
    t.is(readFileSync(place, "utf8"), path);
  }
});

test.serial("write and edit use no spelling of a name that we do not check", async (t) => {
  const { home } = await aParent(t);
  const typed = "l'\u00e9t\u00e9\u00a01 AM.txt";
  const known = facts.toolPathSpellings(typed);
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
  facts.disposeQuietly(session);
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
  t.deepEqual(facts.usageOf(session.sessionManager.getEntries()), { tokens, cost });
});

test.serial("a watcher of prompts learns whose each is, and when its input handlers have ended", async (t) => {
  const order = [];
  const inline = (pi) => pi.on("input", () => void order.push("handler"));
  const { session } = await aParent(t, { inline });
  const stop = facts.watchPrompts(({ sessionManager }, handling) => {
    t.is(sessionManager, session.sessionManager);
    handling.then(({ action }) => order.push(action));
  });
  await session.prompt("Watched");
  stop();
  await session.prompt("Not watched");
  t.deepEqual(order, ["handler", "continue", "handler"]);
});
