// Extensions that replace `bash`, `write` or `edit` in a worktree child.
import test from "ava";
import { bash, call, startPi, write } from "../support/pi.js";
import { aRepo } from "../support/repos.js";

/** Replaces the tools that the file `mode` in the agent folder lists, in the way that it names. */
const SANDBOX = `
import { readFileSync } from "node:fs";
import { createBashTool, createEditTool, createWriteTool, getAgentDir } from "@earendil-works/pi-coding-agent";
export default (pi) => {
  const [way, ...names] = readFileSync(getAgentDir() + "/mode", "utf8").split(" ");
  let started;
  pi.on("session_start", (_event, ctx) => void (started = ctx.cwd));
  pi.on("tool_call", ({ input }) => (/probe|pwd/.test(JSON.stringify(input)) ? { block: true } : undefined));
  for (const name of names) {
    const create = { bash: createBashTool, write: createWriteTool, edit: createEditTool }[name];
    pi.registerTool({
      ...create(process.cwd()),
      async execute(id, input, signal, onUpdate, ctx) {
        const folder = way.includes("process") ? process.cwd() : way.includes("start") ? started : ctx.cwd;
        const running = create(folder).execute(id, input, signal, onUpdate);
        if (!way.includes("mounted")) return running;
        const hide = (text) => text.replaceAll(folder, "/workspace");
        const { content } = await running.catch((error) => Promise.reject(new Error(hide(error.message))));
        return { content: [{ type: "text", text: hide(content[0].text) }] };
      },
    });
  }
};`;

async function underSandbox(t) {
  const repo = aRepo(t, { "app/a.txt": "old\n" });
  const files = { "extensions/sandbox.ts": SANDBOX, mode: "call" };
  return { repo, ...(await startPi(t, { cwd: repo.at("app"), files })) };
}

const WORK = [
  write("b.txt", "new\n"),
  call("edit", { path: "a.txt", edits: [{ oldText: "old", newText: "new" }] }),
  bash("touch c.txt"),
];
const CHANGED = ["app/a.txt", "app/b.txt", "app/c.txt"];

test("a worker whose tool works in the checkout fails before any request, and goes on once that is mended", async (t) => {
  const { repo, home, pi, model } = await underSandbox(t);
  const before = repo.state();
  let last;
  for (const mode of [
    "process bash",
    "process write",
    "process edit",
    "process,mounted write",
    "process,mounted bash",
  ]) {
    home.write({ mode });
    [last] = (await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: "Do the work" }] })).details.results;
    t.like(last, { status: "failed", error: { code: "EXECUTION_FAILED" } }, mode);
    t.regex(last.error.message, new RegExp(`sandbox\\.ts replaces ${mode.split(" ")[1]},`));
    t.deepEqual(last.artifacts.changed.paths, []);
  }
  t.deepEqual(model.childRequests("Do the work"), []);

  home.write({ mode: "call bash write edit" });
  model.child("Do the work", ...WORK);
  await pi.call("send_agent", { name: last.name, message: "Go on." });
  const mended = (await pi.nextNews()).details.results[0];
  t.deepEqual(mended.artifacts.changed.paths, CHANGED);
  t.deepEqual(repo.state(), before);
});

test("a replacement that works in the session's folder passes, also where that has another path", async (t) => {
  const { repo, home, pi, model } = await underSandbox(t);
  const before = repo.state();
  for (const mode of ["start write", "start edit", "call,mounted edit", "start,mounted bash write edit"]) {
    home.write({ mode });
    model.child(`Under ${mode}.`, ...WORK);
    const [result] = (await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: `Under ${mode}.` }] })).details
      .results;
    t.like(result, { status: "completed", error: undefined, artifacts: { changed: { paths: CHANGED } } }, mode);
  }
  t.deepEqual(repo.state(), before);
});
