import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aParent, eventually, extension, hurriedClock, isRunning, writeFiles } from "../support/children.js";
import { bash, call } from "../support/pi.js";

const withTool = (name, more = {}) =>
  `export default (pi) => pi.registerTool({ ...${JSON.stringify({ name, label: name, description: name, ...more })},
    parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "${name} ran" }] }) });`;
const blocker = (reason) => `export default (pi) => pi.on("tool_call", () => ({ block: true, reason: "${reason}" }));`;
const script = (code) => call("codemode", { code });

test.serial("a child gets the context files, system prompt, skills and settings of a session", async (t) => {
  const { open, worktree } = await aParent(t, {
    settings: { shellCommandPrefix: "FROM_SETTINGS=yes" },
    files: {
      "AGENTS.md": "The user's rule.",
      "SYSTEM.md": "A custom opening.",
      "APPEND_SYSTEM.md": "An appended line.",
      "skills/baking/SKILL.md": "---\nname: baking\ndescription: Bakes bread\n---\n",
    },
  });
  writeFiles(worktree.path, { "AGENTS.md": "The project's rule.", "here.txt": "in the worktree" });
  const child = await open({ inWorktree: true });
  const { results } = await child.does([call("read", { path: "here.txt" }), bash("echo $FROM_SETTINGS $PWD")]);
  t.deepEqual(results, ["in the worktree", `yes ${worktree.path}\n`]);
  const { system } = child.requests[0];
  for (const part of ["A custom opening.", "The user's rule.", "The project's rule.", "Bakes bread"]) {
    t.true(system.includes(part), part);
  }
  t.regex(system, /An appended line\.\s+The rules for children\./);
});

test.serial("a child inherits the tools that its parent can reach, and none that delegates", async (t) => {
  const { open, pi } = await aParent(t, {
    files: {
      "extensions/a.js": withTool("kept"),
      "extensions/b.js": withTool("switched_off"),
      "extensions/c.js": withTool("for_scripts", { exposure: "codemode" }),
      "extensions/crew.js": withTool("spawn_agent"),
    },
  });
  pi.setActiveTools(["read", "kept", "codemode", "spawn_agent"]);
  const child = await open();
  const { results } = await child.does(
    script("return await tools.for_scripts({})"),
    script("await tools.ask_parent({})"),
  );
  t.deepEqual(child.requests[0].tools.toSorted(), ["ask_parent", "codemode", "kept", "notify_parent", "read"]);
  t.regex(results[0], /for_scripts ran/);
  t.regex(results[1], /Script failed/);
  t.deepEqual(child.said, []);
});

test.serial("another copy of the delegating extension stays out of a child too", async (t) => {
  const { open, home } = await aParent(t);
  home.write({ "extensions/copy.js": withTool("spawn_agent") });
  const error = await t.throwsAsync(open({ tools: ["spawn_agent"] }));
  t.is(error.code, "TOOL_UNAVAILABLE");
});

test.serial("listed tools and patterns are an allowlist, and each must match something", async (t) => {
  const starts = extension((pi, probe) => {
    pi.on("session_start", () => probe.log.add("start"));
    pi.on("session_shutdown", () => probe.log.add("shutdown"));
  });
  const { open, probe } = await aParent(t, { files: { "extensions/starts.js": starts } });
  const error = await t.throwsAsync(open({ tools: ["read", "raed", "web_*"] }));
  t.is(error.code, "TOOL_UNAVAILABLE");
  t.regex(error.message, /matches raed, web_\*\./);
  t.deepEqual(probe.log.items, ["start", "start", "shutdown"]);

  const child = await open({ tools: ["gr*", "tool_search"] });
  await child.does("Done.");
  t.deepEqual(child.requests[0].tools.toSorted(), ["ask_parent", "grep", "notify_parent", "tool_search"]);
});

test.serial("an extension that the settings turn off is off in children, built in or not", async (t) => {
  const { open } = await aParent(t, {
    settings: { extensions: ["-builtin:codemode", "-extensions/off.js"] },
    files: { "extensions/off.js": withTool("off") },
  });
  const error = await t.throwsAsync(open({ tools: ["codemode", "tool_search", "off"] }));
  t.regex(error.message, /matches codemode, off\./);
});

test.serial("a project's extensions run in a child only if the user trusts the project", async (t) => {
  const before = (home) => writeFiles(home.cwd, { ".pi/extensions/policy.js": blocker("Project policy") });
  const child = await (await aParent(t, { before, trusted: false })).open();
  t.like(await child.does(bash("echo ran")), { results: ["ran\n"] });
});

test.serial("a worktree child obeys the checkout's extensions, and runs none that lie in the worktree", async (t) => {
  const before = (home) => writeFiles(home.cwd, { ".pi/extensions/policy.js": blocker("Project policy") });
  const { open, worktree } = await aParent(t, { before, trusted: true });
  writeFiles(worktree.path, {
    ".pi/extensions/planted.js": "throw new Error('Ran code that a worker wrote');",
    ".pi/settings.json": JSON.stringify({ extensions: ["-extensions/policy.js"] }),
  });
  const child = await open({ inWorktree: true });
  t.like(await child.does(bash("echo ran")), { results: ["Project policy"] });
});

test.serial("a worktree child gets the project's skills, as its own copy where it has one", async (t) => {
  const skill = (name) => ({ [`.pi/skills/${name}/SKILL.md`]: `---\nname: ${name}\ndescription: A skill\n---\n` });
  const before = (home) =>
    writeFiles(home.cwd, {
      ...skill("tracked"),
      ...skill("ignored"),
      ...skill("off"),
      ".pi/settings.json": JSON.stringify({ skills: ["-skills/off"] }),
    });
  const { open, worktree } = await aParent(t, { before, trusted: true });
  writeFiles(worktree.path, { ...skill("tracked"), ...skill("off"), ".pi/SYSTEM.md": "The project's opening." });
  const child = await open({ inWorktree: true });
  await child.does("Done.");
  const { system, briefing } = child.requests[0];
  t.true(briefing.includes(join(worktree.path, ".pi/skills/tracked")));
  t.notRegex(briefing, /skills\/(ignored|off)/);
  t.true(system.includes(join(worktree.checkout, ".pi/skills/ignored")));
  t.false(system.includes("skills/off"));
  t.true(system.includes("The project's opening."));
});

test.serial("children in the parent's folder share no variables of an extension with it or each other", async (t) => {
  const counter = `let sessions = 0; export default (pi) => pi.on("session_start", () => probe.log.add(++sessions));`;
  const { open, probe } = await aParent(t, { files: { "extensions/counter.ts": counter } });
  await Promise.all([open(), open(), open()]);
  t.deepEqual(probe.log.items, [1, 1, 1, 1]);
});

test.serial("an extension that does not load in the child fails the open", async (t) => {
  const once = extension((_pi, probe) => {
    if (probe.loaded) throw new Error("Port 9000 is taken");
    probe.loaded = true;
  });
  const { open, model } = await aParent(t, { files: { "extensions/policy.js": once } });
  const error = await t.throwsAsync(open());
  t.like(error, { code: "EXECUTION_FAILED", reason: "extension-failed" });
  t.regex(error.message, /policy\.js did not load.*Port 9000 is taken/s);
  t.deepEqual(model.requests, []);
});

test.serial("a handler that throws is shown to the user, and a policy that throws blocks the call", async (t) => {
  const thrower = extension((pi) => {
    for (const event of ["turn_end", "tool_call"]) pi.on(event, () => Promise.reject(new Error(`Broke in ${event}`)));
  });
  const notices = [];
  const ui = { notify: (message) => notices.push(message) };
  const child = await (await aParent(t, { files: { "extensions/thrower.js": thrower }, ui })).open({ name: "api" });
  t.like(await child.does(bash("echo ran"), "On."), { kind: "settled", text: "On.", results: ["Broke in tool_call"] });
  t.regex(notices[0], /^\[api\] The extension .*thrower\.js failed in turn_end: Broke in turn_end$/);
});

test.serial("closing waits for extensions to shut down, once", async (t) => {
  const slow = extension((pi, probe) =>
    pi.on("session_shutdown", (_event, ctx) => {
      if (ctx.cwd.endsWith("worktree")) return new Promise((finish) => probe.log.add({ finish }));
    }),
  );
  const { open, probe } = await aParent(t, { files: { "extensions/slow.js": slow } });
  const child = await open({ inWorktree: true });
  const closing = Promise.all([child.session.close(), child.session.close()]);
  const { finish } = await probe.log.find(Boolean);
  await new Promise(setImmediate);
  t.truthy(child.watch.session());
  finish();
  await closing;
  t.is(child.watch.session(), undefined);
  t.is(probe.log.items.length, 1);
});

test.serial("an extension that hangs at start and at shutdown holds neither a stop nor the close", async (t) => {
  const hangs = extension((pi, probe) => {
    for (const event of ["session_start", "session_shutdown"]) {
      pi.on(event, (_event, ctx) => ctx.cwd.endsWith("worktree") && new Promise(() => probe.log.add(event)));
    }
  });
  const notices = [];
  const ui = { notify: (message) => notices.push(message) };
  const { open, probe } = await aParent(t, { files: { "extensions/hangs.js": hangs }, clock: hurriedClock(), ui });
  const stop = new AbortController();
  const opening = open({ name: "api", inWorktree: true, signal: stop.signal });
  await probe.log.find(Boolean);
  stop.abort();
  await t.throwsAsync(opening, { name: "CrewError" });
  t.deepEqual(probe.log.items, ["session_start", "session_shutdown"]);
  t.deepEqual(notices, ["[api] An extension did not shut down within 20 seconds."]);
});

test.serial(
  "an extension that acts after its child is idle or closed starts no request and does not throw",
  async (t) => {
    const late = extension((pi, probe) =>
      pi.on("agent_end", (_event, ctx) => {
        probe.act = () => {
          ctx.ui.setStatus("late", "Still here");
          pi.appendEntry("late");
          pi.sendUserMessage("One more thing");
        };
      }),
    );
    const { open, probe, model } = await aParent(t, { files: { "extensions/late.js": late } });
    const child = await open();
    await child.does("Done.");
    const session = child.watch.session();
    const settled = new Promise((resolve) => session.subscribe(({ type }) => type === "agent_settled" && resolve()));
    probe.act();
    await settled;

    await child.session.close();
    const file = join(child.conversation.folder, "conversation.jsonl");
    const recorded = readFileSync(file, "utf8");
    t.notThrows(probe.act);
    await eventually(() => session.state.errorMessage);
    t.is(model.requests.length, 1);
    t.is(readFileSync(file, "utf8"), recorded);
  },
);

async function withMcp(t, exposure, options) {
  let pids;
  const before = (home) => {
    pids = join(home.folder, "servers");
    const args = [join(import.meta.dirname, "../support/mcp-server.js"), pids];
    home.write({
      "mcp.json": JSON.stringify({ mcpServers: { local: { command: process.execPath, args, exposure } } }),
    });
  };
  const parent = await aParent(t, { before, ...options });
  await eventually(() => parent.pi.getAllTools().some(({ name }) => name === "mcp__local__whoami"));
  return { ...parent, servers: () => readFileSync(pids, "utf8").trim().split("\n") };
}

test.serial("a child inherits MCP tools, on a server of its own that stops with it", async (t) => {
  const { open, servers, worktree } = await withMcp(t, "codemode");
  const child = await open({ inWorktree: true });
  const { results } = await child.does(script("return await tools.mcp__local__whoami({})"));
  const [parents, own] = servers();
  t.true(results[0].includes(`server ${own} in ${worktree.path}`), results[0]);
  await child.session.close();
  t.deepEqual([await isRunning(parents), await isRunning(own)], [true, false]);
});

test.serial("a child whose tools name no MCP tool cannot reach one, even from a script", async (t) => {
  const { open, servers } = await withMcp(t, "codemode");
  const child = await open({ tools: ["read", "codemode"] });
  const { results } = await child.does(script("return await tools.mcp__local__whoami({})"));
  t.regex(results[0], /Script failed/);
  t.is(servers().length, 1);
});

test.serial("a listed MCP tool is waited for, and tool search loads it", async (t) => {
  const child = await (await withMcp(t, "deferred")).open({ tools: ["tool_search", "mcp__local__who*"] });
  const { results } = await child.does(call("tool_search", { query: "whoami" }), call("mcp__local__whoami"));
  t.false(child.requests[0].tools.includes("mcp__local__whoami"));
  t.regex(results[1], /^server \d+/);
});

test.serial("an MCP tool that never appears is reported after the wait", async (t) => {
  const clock = hurriedClock();
  const { open } = await aParent(t, { clock });
  t.like(await t.throwsAsync(open({ tools: ["mcp__gone__tool"] })), { code: "TOOL_UNAVAILABLE" });
  t.true(clock.now() >= 30_000);
});
