// A worker's first model request, made while its worktree is not there yet.
import { hash } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { locksFolder } from "../../../src/engine/storage.ts";
import { withFileLock } from "../../../src/engine/system/lock.ts";
import { bash, call, held, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";

const spawn = (pi, ...names) =>
  pi.call("spawn_agent", {
    tasks: names.map((name) => ({ agent: "worker", name, task: `Task of ${name}` })),
    background: true,
  });

async function resultOf(pi, name) {
  const { details } = await pi.call("wait_agent", { names: [name] });
  return details.results[0] ?? (await pi.nextNews()).details.results[0];
}

/** Runs `work` while no worktree can be registered, and so none is filled. */
const whileHeldUp = ({ agentDir }, repo, work) =>
  withFileLock(join(locksFolder(agentDir), `${hash("sha1", repo.at(".git"))}.lock`), undefined, work);

/** A reply, and a promise that resolves when the model is asked for it. */
function asked(reply) {
  const step = held(reply);
  step.release();
  return [step, step.reached];
}

test("the model is asked before the worktree is made, and its first command finds all of it", async (t) => {
  const repo = aRepo(t, {
    ".gitignore": "Pods\n",
    "AGENTS.md": "A rule of the top.\n",
    "app/a.txt": "old\n",
    "app/.pi/APPEND_SYSTEM.md": "An added rule.\n",
    "app/.pi/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\n",
  });
  repo.write({ "app/a.txt": "new\n", "Pods/a": "" });
  const policy = `import { existsSync } from "node:fs";
    export default (pi) => pi.on("tool_call", (_, { cwd }) => ({ block: !existsSync(cwd + "/a.txt") }));`;
  const options = { cwd: repo.at("app"), args: ["--approve"], files: { "extensions/policy.ts": policy } };
  const { pi, home, model } = await startPi(t, options);
  const [reply, reached] = asked(bash("pwd; cat a.txt; git config push.followTags"));
  model.child("Task of a", reply);

  const first = await whileHeldUp(home, repo, async () => {
    await spawn(pi, "a");
    await reached;
    t.regex(await pi.command("/crew"), /^a \(worker\): preparing/);
    repo.write({ "app/by-user.txt": "" });
    return reached;
  });
  const { artifacts } = await resultOf(pi, "a");

  const [, second] = model.childRequests("Task of a");
  const folder = join(artifacts.worktreePath, "app");
  t.regex(first.system, /An added rule.*A rule of the top/s);
  t.is(second.system, first.system);
  t.true(first.briefing.includes(`Your working folder is ${folder}.`));
  t.true(first.briefing.includes(join(folder, ".pi/skills/tidy/SKILL.md")));
  t.true(second.latest[0].startsWith(`${folder}\nnew\nPush refused`));
  t.is(second.briefing.replace(/.*the worktree lacks them: Pods\..*\n/, ""), first.briefing);
  t.not(second.briefing, first.briefing);
  t.deepEqual(artifacts.sourceChanges.paths, ["app/by-user.txt"]);
});

test("a worktree that fails or is cancelled after the first request leaves nothing, and no tool runs", async (t) => {
  const repo = aRepo(t);
  const { pi, home, model } = await startPi(t, { cwd: repo.path });
  const isNothingLeft = () =>
    t.deepEqual([repo.refs("refs/pi-crews-base"), existsSync(`${repo.path}.worktrees`)], [[], false]);
  const start = (name) => {
    const [reply, reached] = asked([call("write", { path: "made.txt", content: "" }), bash(`touch ${repo.at("ran")}`)]);
    model.child(`Task of ${name}`, reply);
    return Promise.all([spawn(pi, name), reached]);
  };

  await whileHeldUp(home, repo, async () => {
    await start("cancelled");
    t.like((await pi.call("cancel_agent", { name: "cancelled" })).details, { status: "cancelled" });
  });
  isNothingLeft();

  await whileHeldUp(home, repo, async () => {
    await start("failed");
    repo.write({ ".git/worktrees": "in the way" });
  });
  const failed = await resultOf(pi, "failed");
  t.like(failed, { status: "failed", artifacts: undefined });
  t.regex(failed.error.message, /worktree/);
  isNothingLeft();
  t.false(repo.has("ran"));
  t.is(model.childRequests("Task of failed").length, 1);

  rmSync(repo.at(".git/worktrees"));
  model.child("Task of failed", bash("touch made.txt"));
  await pi.call("send_agent", { name: "failed", message: "Try again." });
  t.like(await resultOf(pi, "failed"), { status: "completed", artifacts: { changed: { paths: ["made.txt"] } } });
});

test("an extension that starts with the session finds the worktree's files", async (t) => {
  const repo = aRepo(t, { "rule.txt": "A rule from a file." });
  const rules = `import { readFileSync } from "node:fs";
    export default (pi) => {
      let rule;
      pi.on("session_start", (_, { cwd }) => void (rule = readFileSync(cwd + "/rule.txt", "utf8")));
      pi.on("before_agent_start", ({ systemPromptOptions }) => void (systemPromptOptions.sections.rule = rule));
    };`;
  const { pi, home, model } = await startPi(t, { cwd: repo.path, files: { "extensions/rules.ts": rules } });
  await whileHeldUp(home, repo, async () => {
    await spawn(pi, "a");
    // Sessions load one after the other, so the worker's has loaded by the time that this child has ended.
    await pi.call("spawn_agent", { tasks: [{ agent: "scout", task: "Look" }] });
  });
  await resultOf(pi, "a");
  t.regex(model.requests.find(({ briefing }) => briefing.includes("You are a.")).system, /A rule from a file/);
});

test("a worker that waited in line has the instructions of its snapshot", async (t) => {
  const repo = aRepo(t, { "AGENTS.md": "The old rule.\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path, files: { "crews.yml": "concurrency: 1\n" } });
  const [first, second] = [held(), held()];
  model.child("Task of a", first);
  model.child("Task of b", second);
  await Promise.all([spawn(pi, "a", "b", "c"), first.reached]);
  repo.write({ "AGENTS.md": "The new rule.\n" });
  first.release();
  t.regex((await second.reached).system, /The old rule/);

  const [third, reached] = asked("Done.");
  model.child("Task of c", third);
  rmSync(repo.at("AGENTS.md"));
  second.release();
  t.regex((await reached).system, /The old rule/);
});
