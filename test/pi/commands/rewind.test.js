import { spawn as spawnProcess } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import test from "ava";
import fc from "fast-check";
import { seeded } from "../../support/edits.js";
import { bash, call, held, startPi, tokens, write } from "../../support/pi.js";
import { aRepo, WorkTree } from "../../support/repos.js";
import { stateOf } from "../../support/steps.js";
import { onStep, runAgain, runWorkers } from "../../support/workers.js";

const textOf = (request) => JSON.stringify(request.body.messages);
const spawn = (pi, task, options) =>
  pi.call("spawn_agent", { tasks: [{ agent: "worker", name: "fix", task }], ...options });

test("after random runs and rewinds, the files are the step's, and the next request holds nothing later", async (t) => {
  const { pi, model } = await startPi(t, { cwd: aRepo(t).path });
  const edit = (word) => `echo ${word} >> log && git add log && echo ${word} > ${word}`;
  const { fix } = await runWorkers(pi, { fix: edit("word0") });
  // Each run is two steps, a command and an answer, and both end in the same state.
  let steps = Array(2).fill({ words: ["word0"], state: stateOf(fix.tree) });

  for (const [n, pick] of fc.sample(fc.nat(), seeded(3)).entries()) {
    if (n % 3 > 0) {
      const number = 1 + (pick % steps.length);
      t.regex(await pi.command(`/crew rewind fix ${number}`), new RegExp(`^Rewound fix to just after step ${number} `));
      steps = steps.slice(0, number);
      t.deepEqual(stateOf(fix.tree), steps.at(-1).state);
    }
    const words = [...steps.at(-1).words, `word${n + 1}`];
    await runAgain(pi, fix, edit(words.at(-1)));
    t.deepEqual([...new Set(textOf(model.childRequests(fix.task).at(-1)).match(/word\d+/g))], words);
    steps.push(...Array(2).fill({ words, state: stateOf(fix.tree) }));
  }
});

test("a running worker shows its diff so far and its steps, and a rewind stops it and tells the parent", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const thinking = held("Done.");
  const steps = [call("read", { path: "a" }), write("a", "good\nlines\n"), bash("echo bad > b"), thinking];
  model.child("Fix it", ...steps);
  await spawn(pi, "Fix it", { background: true });
  await thinking.reached;

  t.regex(await pi.command("/crew diff fix"), /^fix, so far\n[\s\S]*^\+good$[\s\S]*^\+bad$/m);
  t.deepEqual((await pi.command("/crew rewind fix")).split("\n"), [
    "Steps of fix:",
    "1  read a",
    "2  write a  [1 file +2 -1]",
    "3  bash echo bad > b  [1 file +1 -0]",
    "To go back to just after one, run /crew rewind fix <step>",
  ]);
  for (const step of ["0", "4", "two", "1.5"]) {
    const refusal = `INVALID_INPUT: fix has no step "${step}". Nothing was changed. The steps to choose from are 1-3,`;
    t.true((await pi.command(`/crew rewind fix ${step}`)).startsWith(refusal));
  }

  await pi.command("/crew tell fix That was bad");
  const answer = await pi.command("/crew rewind fix 2");
  t.regex(answer, /^Dropped 1 message that it had not read yet\.$/m);
  await thinking.dropped;
  t.regex(answer, /That is its result 2\.\nWhere it had got to is kept as result 1: /);
  t.regex(readFileSync(/result 1: (.*)/.exec(answer)[1], "utf8"), /^\+bad$/m);
  const diff = await pi.command("/crew diff fix");
  t.deepEqual([/^fix, result 2\n.*unfinished.*was rewound/is.test(diff), diff.includes("bad")], [true, false]);
  await pi.prompt("What now?", "Nothing.");
  t.is(model.parentRequests.length, 3, "the rewind started no turn");
  t.regex(
    textOf(model.parentRequests.at(-1)),
    /The user rewound fix to just after its step 2 .*That state is result 2/,
  );

  model.child("Fix it", "Finished.");
  await pi.command("/crew tell fix Try again");
  const request = await model.requested((each) => each.from === "child" && textOf(each).includes("Try again"));
  t.deepEqual([/good/.test(textOf(request)), /bad/.test(textOf(request))], [true, false]);
});

test("a rewind drops the messages that an interrupted worker had not read", async (t) => {
  const { pi, model, home } = await startPi(t, { cwd: aRepo(t).path });
  const thinking = held("Done.");
  model.child("Fix it", write("a", "1\n"), write("b", "1\n"), thinking);
  await spawn(pi, "Fix it", { background: true });
  await thinking.reached;
  await pi.call("send_agent", { name: "fix", message: "Build on b" });

  const reopened = await home.reopen(pi);
  t.regex(await reopened.command("/crew rewind fix 1"), /^Dropped 1 message/m);
  await runAgain(reopened, { name: "fix", task: "Fix it" }, "true");
  t.notRegex(textOf(model.childRequests("Fix it").at(-1)), /Build on b/);
  t.regex(textOf(model.parentRequests.at(-1)), /Dropped 1 message/);
});

test("a git that is killed by a time-out, a tell or a rewind leaves no lock, and a running one keeps its own", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const { fix } = await runWorkers(pi, { fix: "echo 2 > a" });
  const lock = fix.tree.gitPath("index.lock");
  // A commit holds the lock while its editor is open.
  const commit = "GIT_EDITOR='echo editing; sleep 300 #' git commit -a";
  const timesOut = (command) => call("bash", { command, timeout: 0.5 });
  const locked = async () => {
    while (!existsSync(lock)) await setTimeout(20);
  };

  const [afterTimeOut, afterTell] = [held(bash(commit)), held(bash(commit))];
  model.child(fix.task, timesOut(commit), afterTimeOut, afterTell);
  await pi.command("/crew tell fix Commit");
  await afterTimeOut.reached;
  t.false(existsSync(lock));
  afterTimeOut.release();
  await locked();
  await pi.command("/crew tell fix --now Again");
  await afterTell.reached;
  t.false(existsSync(lock));
  afterTell.release();
  await locked();
  t.regex(await pi.command("/crew rewind fix 1"), /^Rewound/);

  const users = spawnProcess("git", ["update-index", "--stdin"], { cwd: fix.tree.path });
  t.teardown(() => users.kill());
  await locked();
  const afterOther = held("Done.");
  model.child(fix.task, timesOut("sleep 300"), afterOther);
  await pi.command("/crew tell fix Wait");
  await afterOther.reached;
  t.true(existsSync(lock));
});

test("a step before a compaction is refused with those after it, and a child with no worktree has none", async (t) => {
  const settings = { compaction: { keepRecentTokens: 1 } };
  const { pi, model } = await startPi(t, { cwd: aRepo(t).path, settings });
  model.summary("Fix it: a summary.", "Fix it: its start.");
  model.child("Fix it", write("a", "1\n"), [write("b", "1\n"), tokens({ input: 199_000 })], write("c", "1\n"), "Done.");
  await spawn(pi, "Fix it");
  t.regex(await pi.command("/crew rewind fix 1"), /step 1 \(before a compaction\).*choose from are 3-4,/);
  t.regex(await pi.command("/crew rewind fix 3"), /^Rewound/);

  await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", name: "look", task: "Look", target: "fix" }] });
  t.regex(await pi.command("/crew rewind look"), /look has no worktree of its own\. Name fix/);
});

test("when Pi is killed during a rewind, the reopened session finishes it, conversation and all", async (t) => {
  const files = onStep(
    "rewind:indexed",
    'if (!fs.existsSync(".git/killed")) { fs.writeFileSync(".git/killed", ""); process.kill(process.pid, "SIGKILL"); }',
  );
  const { pi, model, home } = await startPi(t, { cwd: aRepo(t).path, files });
  model.child("Fix it", write("a", "good\n"), write("a", "bad\n"), "Done.");
  const [{ artifacts }] = (await spawn(pi, "Fix it")).details.results;
  const { sessionFile } = await pi.state();
  await t.throwsAsync(pi.command("/crew rewind fix 1"));

  const reopened = home.rpc({ args: ["--session", sessionFile] });
  t.like(await runAgain(reopened, { name: "fix", task: "Fix it" }, "true"), { run: 3, status: "completed" });
  t.is(new WorkTree(artifacts.worktreePath).read("a"), "good\n");
  t.notRegex(textOf(model.childRequests("Fix it").at(-1)), /bad/);
  t.regex(textOf(model.parentRequests.at(-1)), /The user rewound fix to just after its step 1/);
  t.regex(readFileSync(artifacts.patchPath, "utf8"), /^\+bad$/m);
});
