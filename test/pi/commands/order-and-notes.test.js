import { rmSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, bash, call, held, startPi, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

const apply = (name) => call("apply_agent", { name });
const spawn = (name) => call("spawn_agent", { tasks: [{ agent: "worker", name, task: `Task of ${name}.` }] });
const refresh = (name) => call("send_agent", { name, message: "Go on.", refresh: true });

/** Makes the calls in one message, and gives the results of the children that they start. */
async function inOneMessage(pi, ...calls) {
  const { results } = await pi.prompt(`Make ${calls[0].call.id}.`, [...calls, call("wait_agent")], "Done.");
  const failed = results.find(({ isError }) => isError);
  if (failed) throw new Error(failed.text);
  return results.flatMap(({ details }) => details.results ?? []);
}

test("the calls of one message take effect in their order, and its spawns run side by side", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { one: "touch one", two: "touch two" });
  const bases = (results) =>
    Object.fromEntries(
      results.map(({ name, artifacts }) => [
        name,
        repo.git("ls-tree", "--name-only", artifacts.baseCommit).split("\n"),
      ]),
    );

  const [early, late] = [held(), held()];
  model.child("Task of early.", early);
  model.child("Task of late.", late);
  const spawned = inOneMessage(pi, spawn("early"), apply("one"), spawn("late"));
  await Promise.all([early.reached, late.reached]);
  for (const step of [early, late]) step.release();
  t.deepEqual(bases(await spawned), { early: ["a.txt"], late: ["a.txt", "one"] });

  const refreshed = await inOneMessage(pi, refresh("early"), apply("two"), refresh("late"));
  t.deepEqual(bases(refreshed), { early: ["a.txt", "one"], late: ["a.txt", "one", "two"] });
});

test("a worker hears of a refresh's markers after a failed start, a crash and a second refresh", async (t) => {
  const repo = aRepo(t, { "a.txt": "base\n", "b.bin": "\0base" });
  const files = {
    "extensions/crash.ts": `import { subscribe } from "node:diagnostics_channel";
      export default () => subscribe("pi-crews:step", (step) => {
        if (process.env.CRASH && step === "refresh:moved") process.kill(process.pid, "SIGKILL");
      });`,
  };
  const home = await aHome(t, { cwd: repo.path, files });
  const { model } = home;
  let pi = home.rpc();
  const edit = "echo worker > a.txt; printf '\\0worker' > b.bin";
  const { fix, lost } = await runWorkers(pi, { fix: edit, lost: edit });
  repo.write({ "a.txt": "user\n", "b.bin": "\0user" });
  const heard = async ({ name, task }, sent = call("send_agent", { name, message: "Go on." })) => {
    await inOneMessage(pi, sent);
    return model
      .childRequests(task)
      .at(-1)
      .messages.findLast(({ role }) => role === "user").text;
  };

  home.write({ "extensions/broken.ts": "throw new Error('Broken');" });
  t.like(await inOneMessage(pi, refresh("fix")), [{ status: "failed" }]);
  rmSync(join(home.agentDir, "extensions/broken.ts"));
  pi = await home.reopen(pi, { crash: true });
  t.regex(await heard(fix, refresh("fix")), /have conflicts: a\.txt, b\.bin.*No markers show the conflict in b\.bin/s);
  t.regex(await heard(fix, refresh("fix")), /have conflicts: a\.txt\./);
  model.child(fix.task, write("a.txt", "both\n"));
  t.regex(await heard(fix), /^These files still have conflicts from a refresh: a\.txt\./);
  t.is(await heard(fix), "Go on.");

  const args = ["--session", (await pi.state()).sessionFile];
  await pi.quit();
  await t.throwsAsync(inOneMessage(home.rpc({ args, env: { CRASH: "1" } }), refresh("lost")), { message: /SIGKILL/ });
  pi = home.rpc({ args });
  t.regex(await heard(lost), /lost in an interruption.*still have conflicts from a refresh: a\.txt/s);
});

test("the parent is told once what the user applied, undid and removed, and no turn starts for it", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const { pi, home, model } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { fix: "echo 2 > a.txt", own: "touch own" });
  await pi.call("apply_agent", { name: "own", remove: true });
  const notes = () =>
    model.parentRequests.at(-1).messages.flatMap(({ text }) => /^A note.*The user (.*)/.exec(text)?.[1] ?? []);

  const requests = model.parentRequests.length;
  await pi.command("/crew undo fix");
  await pi.command("/crew apply fix");
  t.is(model.parentRequests.length, requests);

  const [step, last] = [held(bash("true")), held()];
  const turn = pi.prompt("Work.", step, last);
  await step.reached;
  t.deepEqual(notes(), ["applied result 1 of fix to the checkout. Changed files: a.txt"]);
  await pi.command("/crew undo fix");
  step.release();
  await last.reached;
  t.regex(notes()[1], /^undid the apply of result 1 of fix, .*no longer in the checkout/);

  await pi.command("/crew remove");
  const [reopened] = await Promise.all([home.reopen(pi, { crash: true }), t.throwsAsync(turn)]);
  await reopened.state();
  await (await home.reopen(reopened)).prompt("Hello.");
  t.is(model.parentRequests.length, requests + 3);
  t.is(notes().length, 3);
  t.regex(notes()[2], /^removed the worktree of fix, .*not applied/);
});
