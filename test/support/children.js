// Real Pi sessions in the test's own process: a parent, and children opened on it without a crew in between.
// Pi reads its folders from the environment, so tests that use this must be serial.
//
//   const { open, model } = await aParent(t, { files: { "extensions/policy.js": "..." } });
//   const child = await open();
//   await child.does(bash("true"), "Finished.");   // -> the prompt's end, with `results`: what each tool answered
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import {
  createAgentSession,
  DefaultResourceLoader,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { Log } from "../../scripts/scripted/log.ts";
import { listProcesses } from "../../src/engine/index.ts";
import { createChildHost } from "../../src/pi/child-host.ts";
import { inheritedTools } from "../../src/pi/child-resources.ts";
import { watchConversation } from "../../src/pi/conversation.ts";
import { builtInExtensions } from "../../src/pi/internals.ts";
import { aHome } from "./pi.js";

export const NEVER = new AbortController().signal;

/** The source of a user's extension. In `factory`, `probe` is the object of that name that `aParent` returns. */
export const extension = (factory) => `export default (pi) => (${factory})(pi, globalThis.probe);`;

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

export const isRunning = async (pid) => (await listProcesses()).some((each) => each.pid === Number(pid));

/** For the few states that Pi has no event for. */
export async function eventually(holds) {
  while (!(await holds())) await setTimeout(10);
}

/** A clock on which every wait is over at once. */
export function hurriedClock() {
  let now = 0;
  return {
    now: () => now,
    sleep: async (ms) => {
      now += ms;
      await new Promise(setImmediate);
    },
  };
}

/**
 * Beside the options of a home: `ui` (parts of the parent's screen; none by default), `inline` (an extension that
 * only the parent has), `saved`, `trusted`, `clock`, and `before(home)`, which runs before the parent starts.
 */
export async function aParent(t, { ui, inline, saved = true, trusted = false, clock, before, ...options } = {}) {
  const home = await aHome(t, { ...options, settings: { packages: [], ...options.settings } });
  useEnvironment(t, home.launch().env);
  const probe = { log: new Log() };
  globalThis.probe = probe;
  await before?.(home);

  const { cwd, agentDir } = home;
  const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: trusted });
  let pi;
  const capture = (api) => {
    pi = api;
    return inline?.(api, probe);
  };
  const extensionFactories = [...builtInExtensions(), capture];
  const resourceLoader = new DefaultResourceLoader({ cwd, agentDir, settingsManager, extensionFactories });
  await resourceLoader.reload();
  const sessionManager = saved ? SessionManager.create(cwd) : SessionManager.inMemory(cwd);
  const { session } = await createAgentSession({ cwd, agentDir, settingsManager, resourceLoader, sessionManager });
  const runner = session.extensionRunner;
  await session.bindExtensions(ui ? { mode: "rpc", uiContext: { ...runner.getUIContext(), ...ui } } : {});
  t.teardown(() => runner.emit({ type: "session_shutdown", reason: "quit" }).then(() => session.dispose()));

  const newHost = () => createChildHost(pi, () => runner.createContext(), { projectTrusted: trusted, clock });
  const host = newHost();
  const conversation = (name, start = "fresh", of = host) => of.conversation(join(home.folder, "crew", name), start);
  const worktree = { path: join(home.folder, "worktree"), checkout: cwd };
  mkdirSync(worktree.path, { recursive: true });

  let opened = 0;
  /** Takes parts of a `ChildSpec`, and `hooks`, `signal` and `inWorktree`. */
  async function open({ hooks, signal = NEVER, inWorktree, name = `child-${++opened}`, ...given } = {}) {
    const spec = {
      name,
      run: 1,
      model: { provider: "scripted", id: "main" },
      thinkingLevel: "off",
      tools: given.tools ?? inheritedTools(pi),
      toolsRequired: given.tools !== undefined,
      instructions: "The rules for children.",
      conversation: conversation(name),
      ...(inWorktree ? { cwd: worktree.path, worktree } : { cwd }),
      ...given,
    };
    const child = aChild(home.model, spec);
    child.session = await host.open(spec, { ...child.hooks, ...hooks }, signal);
    t.teardown(() => child.session.close());
    return child;
  }
  return { home, model: home.model, probe, session, pi, open, conversation, newHost, worktree };
}

let tasks = 0;

function aChild(model, { conversation }) {
  const child = {
    conversation,
    watch: watchConversation(conversation),
    events: new Log(),
    mailbox: [],
    said: [],
    requests: [],
    stop: new AbortController(),
    hooks: {
      atBoundary: async () => child.mailbox.splice(0),
      notify: (message, important) => child.said.push({ message, important }),
      ask: (question) => child.said.push({ question }),
      onEvent: (event) => child.events.add(event),
      paceRequest: async (_provider, attempt) => (await attempt()).answer,
    },
    async does(...replies) {
      const task = `Task ${++tasks}.`;
      model.child(task, ...replies);
      const before = messagesOf(child).length;
      if (child.stop.signal.aborted) child.stop = new AbortController();
      const end = await child.session.prompt(task, child.stop.signal);
      child.requests = model.childRequests(task);
      const results = messagesOf(child)
        .slice(before)
        .filter(({ role }) => role === "toolResult");
      return { ...end, results: results.map(({ content }) => content.map(({ text }) => text).join("\n")) };
    },
  };
  return child;
}

function messagesOf({ watch }) {
  return (watch.sessionManager()?.getEntries() ?? []).flatMap(({ message }) => message ?? []);
}

function useEnvironment(t, wanted) {
  const replaceWith = (env) => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, env);
  };
  const before = { ...process.env };
  replaceWith(wanted);
  t.teardown(() => replaceWith(before));
}
