// A real Pi on a scripted model, in a home folder of its own. Everything is cleaned up when the test ends.
//
//   const { pi, model } = await startPi(t, { cwd: repo.path, files: { "agents/tester.md": "..." } });
//   model.child("Add a greeting", write("hello.txt", "hi\n"), "Added it.");
//   const { details } = await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: "Add a greeting" }] });
//   t.is(await pi.command("/crew remove worker"), "removed worker");
//
// Options: cwd (default: an empty folder), files (under Pi's agent folder), settings, args, env.
//
// model (scripts/scripted/model.ts) gives one reply per request, and "Done." when a script has run out.
//   child(cue, ...replies)   for the child whose task holds the cue      parent(...replies)   summary(...replies)
//   requests, parentRequests, childRequests(cue), await requested(test)  each has system, messages, latest, tools
// A reply (replies.ts) is text, call(tool, args), bash(command), write(path, text), thinking(text), tokens({ input }),
//   cut(text), failure(message, status), a list of these for one message, or a function of the request.
//   const step = held("Done."); ... await step.reached; step.release();  or  await step.dropped;
// pi (rpc.ts): call(tool, args) -> { text, details, isError }; prompt(text, ...replies) -> { results, notices, events };
//   command("/crew") -> text; send("steer", { message }); nextNews(), nextNotice(), nextDialog() -> { title, answer() };
//   next(type or test), event(type or test, since), news(), entries(), state(), quit(), kill(), events, notices, stderr.
// home (home.ts): rpc(), reopen(pi, { crash }), print(prompt), json(prompt), launch() for a TUI, write(files), agentDir.
//
// PI_CREWS_TEST_PI names another Pi's package folder, and PI_CREWS_TEST_PACKAGE another copy of pi-crews.
import PQueue from "p-queue";
import { PiHome } from "../../scripts/scripted/home.ts";

export { bash, call, cut, failure, held, thinking, tokens, write } from "../../scripts/scripted/replies.ts";
export { toolResults } from "../../scripts/scripted/rpc.ts";

// ava starts all tests of a file together. A turn belongs to a test, so one that needs two homes cannot deadlock.
const turns = new PQueue({ concurrency: 2 });
const turnOf = new WeakMap();

function takeTurn(t) {
  if (!turnOf.has(t)) {
    const granted = Promise.withResolvers();
    const ended = new Promise((resolve) => t.teardown(() => resolve()));
    turns.add(() => {
      granted.resolve();
      return ended;
    });
    turnOf.set(t, granted.promise);
  }
  return turnOf.get(t);
}

/** A home with no Pi running yet, for print mode, JSON mode, the TUI or several processes. */
export async function aHome(t, options) {
  await takeTurn(t);
  const home = await PiHome.create(options);
  t.teardown(() => home.dispose());
  return home;
}

export async function startPi(t, options) {
  const home = await aHome(t, options);
  return { home, model: home.model, pi: home.rpc() };
}

/** Spread into `files` to get `/reload-now` and `/go-to <entry id>`, which RPC mode has no commands for. */
export const SESSION_COMMANDS = {
  "extensions/session-commands.ts": `export default (pi) => {
    pi.registerCommand("reload-now", { handler: (_args, ctx) => ctx.reload() });
    pi.registerCommand("go-to", { handler: async (id, ctx) => void (await ctx.navigateTree(id)) });
  };`,
};
