import test from "ava";
import { numbered } from "../../support/applying.js";
import { listed } from "../../support/engine.js";
import { bash, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runAgain, runWorkers, setLine } from "../../support/workers.js";

const toldToParent = async (pi, model) => {
  await pi.prompt("Go on.", "Done.");
  return JSON.stringify(model.parentRequests.at(-1).messages);
};

test("a task with from builds on a result, and the stack is branched and applied as one", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() }).write({ "notes.md": "private\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { api: setLine("a.txt", 5, "api") });
  const spawn = (...tasks) =>
    pi.call("spawn_agent", { tasks: tasks.map((task) => ({ agent: "worker", task: "Build on it.", ...task })) });
  t.regex((await spawn({ from: "nobody" })).text, /^CHILD_NOT_FOUND: /);
  t.regex((await spawn({ from: "api", target: "api" })).text, /^INVALID_INPUT: .*both from and target/);
  t.regex((await spawn({ name: "one" }, { from: "one" })).text, /^WORKSPACE_BUSY: one starts in this same call/);

  model.child("Build on it.", bash("sed -i.bak 's/api/api and cli/' a.txt && mv a.txt.bak was.txt"), "Done.");
  const { text } = await spawn({ name: "cli", from: "api" });
  t.regex(text, /Its changes include result 1 of api, so applying this one brings that too/);
  t.regex(text, /Never branch from that commit/);
  t.notRegex(text, /conflicts/);
  t.regex(JSON.stringify(model.childRequests("Build on it.")[0]), /It began on the result of api/);

  const branched = await pi.call("apply_agent", { name: "cli", branch: "fix/both" });
  t.like(branched.details, { state: "branched", commit: repo.git("rev-parse", "fix/both"), commits: { length: 2 } });
  t.is(repo.git("ls-tree", "--name-only", "fix/both"), "a.txt\nwas.txt");
  t.regex((await pi.call("apply_agent", { name: "cli", branch: "fix/both" })).text, /^NAME_TAKEN: /);
  t.regex(await pi.command("/crew branch api"), /^Made branch api from result 1 of api/);
  t.regex(await toldToParent(pi, model), /The user made the branch \\"api\\"/);

  t.like((await pi.call("apply_agent", { name: "cli" })).details, { changed: listed("a.txt", "was.txt") });
  t.is(repo.read("a.txt"), numbered({ 5: "api and cli" }));
  const { children } = (await pi.call("wait_agent", { timeoutSeconds: 0 })).details;
  t.deepEqual(
    children.map(({ work }) => work),
    ["applied", "applied"],
  );
  const advice = /\/crew undo cli/.exec(await pi.command("/crew undo api"));
  t.regex(await pi.command(advice[0]), /^Undid/);
  t.is(repo.read("a.txt"), numbered());
});

test("/crew refresh moves a worker without a run, and changes nothing if that would conflict", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const { api } = await runWorkers(pi, { api: setLine("a.txt", 5, "api") });
  const requests = model.childRequests(api.task).length;
  repo.write({ "a.txt": numbered({ 5: "user" }) });
  const before = api.tree.state();
  t.regex(await pi.command("/crew refresh api"), /^Nothing changed: api conflicts with the checkout in a\.txt/);
  t.deepEqual(api.tree.state(), before);

  repo.write({ "a.txt": numbered({ 15: "user" }) });
  t.regex(await pi.command("/crew refresh api"), /^Refreshed api: .* saved as result 2\.$/);
  t.is(api.tree.read("a.txt"), numbered({ 5: "api", 15: "user" }));
  t.is(model.childRequests(api.task).length, requests);
  t.regex(await toldToParent(pi, model), /The user refreshed api/);
  t.like(await runAgain(pi, api, "true"), { run: 3 });
  t.regex(JSON.stringify(model.childRequests(api.task).at(-1).messages), /Your worktree now starts from the checkout/);
});
