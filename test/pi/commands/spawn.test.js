import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, bash, call, failure, held, startPi, tokens } from "../../support/pi.js";
import { aRepo, executable } from "../../support/repos.js";

const scout = (task, more) => ({ agent: "scout", task, ...more });

test("two workers see exactly the dirty checkout, their patches apply, and the user's state is untouched", async (t) => {
  const repo = aRepo(t, {
    ".gitignore": "*.log\n",
    "staged.txt": "old\n",
    "edited.txt": "old\n",
    "gone.txt": "x\n",
    "run.sh": "exit 0\n",
  });
  repo.write({ "staged.txt": "staged\n" }).git("add", "staged.txt");
  repo.write({ "edited.txt": "edited\n", "new/untracked.sh": executable("true\n"), "debug.log": "ignored\n" });
  const before = repo.state();
  const { pi, model, home } = await startPi(t, { cwd: repo.path });

  const look = bash("git status --porcelain; find . -type f ! -name .git | LC_ALL=C sort | xargs grep -H ''");
  const bothStarted = Promise.all(["First", "Second"].map((cue) => model.requested((request) => request.cue === cue)));
  const together = () => bothStarted.then(() => look);
  model.child("First", together, bash("printf '\\000\\377' > image.bin; chmod +x run.sh"), "One done.");
  model.child("Second", together, bash("rm gone.txt"), "Two done.");
  const tasks = ["First", "Second"].map((task) => ({ agent: "worker", task }));
  const { details, text } = await pi.call("spawn_agent", { tasks });

  const seen = [
    "./.gitignore:*.log",
    "./edited.txt:edited",
    "./gone.txt:x",
    "./new/untracked.sh:true",
    "./run.sh:exit 0",
    "./staged.txt:staged",
  ];
  for (const cue of ["First", "Second"]) t.deepEqual(model.childRequests(cue)[1].latest[0].trim().split("\n"), seen);
  t.deepEqual(repo.state(), before);
  t.is(repo.damage(), "");

  const { sessionId } = await pi.state();
  const [one, two] = details.results;
  const folder = join(home.agentDir, "crews", `--${repo.path.slice(1).replaceAll("/", "-")}--`, sessionId, "worker");
  t.like(details, { ended: "done", pending: [], questions: [], messages: [] });
  t.like(one, { name: "worker", agent: "worker", run: 1, status: "completed", text: "One done.", truncated: false });
  t.like(one.artifacts, {
    worktreePath: `${repo.path}.worktrees/project-worker`,
    patchPath: join(folder, "runs/1/changes.patch"),
    ref: `refs/pi-crews/${sessionId}/worker/1`,
    commit: repo.git("rev-parse", one.artifacts.ref),
    baseCommit: two.artifacts.baseCommit,
    changed: { paths: ["image.bin", "run.sh"], omitted: 0 },
    sourceChanges: { paths: [], omitted: 0 },
    merge: { state: "clean", conflictsWith: [] },
  });
  t.is(readFileSync(join(folder, "runs/1/result.md"), "utf8"), "One done.");
  t.true(text.includes(one.artifacts.patchPath) && text.includes("Two done."));

  t.deepEqual(details.started, ["worker", "worker-2"]);
  t.regex(
    await pi.command("/crew"),
    /^worker \(worker\): completed, run 1.*work: unapplied, applies cleanly.*Object store: /s,
  );

  for (const { artifacts } of details.results) repo.git("apply", "--binary", artifacts.patchPath);
  const { "gone.txt": _, ...kept } = before.files;
  t.deepEqual(repo.files(), { ...kept, "image.bin": 'file "\\u0000ÿ"', "run.sh": 'executable "exit 0\\n"' });
  t.deepEqual((await pi.command("/crew")).match(/work: .*/g), ["work: applied", "work: applied"]);
});

test("a request that cannot be admitted names its code, starts no child and leaves nothing behind", async (t) => {
  const files = {
    "agents/broken.md": "---\nbudgetMinutes: soon\n---\nWork.",
    "agents/deep.md": "---\nmodel: small\nthinkingLevel: high\n---\nThink.",
  };
  const { pi, model, home } = await startPi(t, { files });
  const good = scout("Fine.");
  const spawn = (bad) => ["spawn_agent", { tasks: [good, bad] }];
  const refusals = [
    ["WORKSPACE_UNAVAILABLE", ...spawn({ agent: "worker", task: "This folder is no repository." })],
    ["WORKSPACE_UNAVAILABLE: .* not in this session", ...spawn(scout("x", { target: "nobody" }))],
    ["AGENT_NOT_FOUND", ...spawn({ agent: "nobody", task: "x" })],
    ["CONFIG_INVALID: .*budgetMinutes", ...spawn({ agent: "broken", task: "x" })],
    ["MODEL_UNAVAILABLE", ...spawn({ agent: "deep", task: "x" })],
    ["MODEL_NOT_FOUND", ...spawn(scout("x", { model: "nothing" }))],
    ["LIMIT_EXCEEDED: .*16385 bytes", ...spawn(scout(`${"é".repeat(8192)}x`))],
    ["LIMIT_EXCEEDED: .*9 tasks", "spawn_agent", { tasks: Array(9).fill(good) }],
    ["NAME_TAKEN", "spawn_agent", { tasks: [scout("x", { name: "a" }), scout("y", { name: "a" })] }],
    ["INVALID_INPUT: .*empty", "spawn_agent", { tasks: [] }],
    ["INVALID_INPUT: .*tasks", "spawn_agent", {}],
    ["INVALID_INPUT: .*empty", ...spawn(scout(""))],
    ["INVALID_INPUT: .*name", ...spawn(scout("x", { name: "../up" }))],
    ["INVALID_INPUT: .*budgetMinutes", ...spawn(scout("x", { budgetMinutes: 1441 }))],
    ["INVALID_INPUT: .*budgetMinutes", ...spawn(scout("x", { budgetMinutes: 1.5 }))],
    ["INVALID_INPUT: .*context", ...spawn(scout("x", { context: "clone" }))],
    ['INVALID_INPUT: .*"tagret"', ...spawn(scout("x", { tagret: "worker" }))],
    ["INVALID_INPUT: .*timeoutSeconds", "wait_agent", { timeoutSeconds: 601 }],
    ["CHILD_NOT_FOUND", "wait_agent", { names: ["nobody"] }],
    ["CHILD_NOT_FOUND", "send_agent", { name: "nobody", message: "x" }],
    ["CHILD_NOT_FOUND", "cancel_agent", { name: "nobody" }],
  ];
  const { results } = await pi.prompt("Try them all.", ...refusals.map(([, tool, args]) => call(tool, args)), "Done.");

  for (const [index, [expected]] of refusals.entries()) {
    t.true(results[index].isError, expected);
    t.regex(results[index].text, new RegExp(`^${expected}`));
  }
  t.deepEqual(
    model.requests.filter(({ from }) => from === "child"),
    [],
  );
  t.false(existsSync(join(home.agentDir, "crews")));
  t.false((await pi.entries()).some(({ type }) => type === "custom"));
});

test("a conversation runs through the tools: empty arguments, a question, messages, a failure and a cancel", async (t) => {
  const { pi, model } = await startPi(t);
  const stuck = held();
  model.child("Map it", call("ask_parent", { question: "Which part?" }), [tokens({ input: 1000 }), "The parser."]);
  model.child("Fail now", failure("No quota."));
  model.child("Once more", ["Partly", stuck]);

  const empty = { name: "", context: null, target: "", budgetMinutes: null, model: "" };
  const asked = await pi.call("spawn_agent", { tasks: [scout("Map it", empty)], background: null });
  t.like(asked.details, { ended: "question", questions: [{ name: "scout", run: 1, text: "Which part?" }] });
  t.deepEqual(asked.details.pending, [{ name: "scout", agent: "scout", state: "asking", tools: [] }]);

  const answer = call("send_agent", { name: "scout", message: "/crew cancel", refresh: "" });
  const wait = call("wait_agent", { names: [], until: "", timeoutSeconds: null });
  const [sent, waited] = (await pi.prompt("Answer.", [answer, wait], "Done.")).results;
  t.deepEqual(sent.details, { name: "scout", run: 1, delivery: "answered" });
  t.deepEqual(model.childRequests("Map it")[1].latest.at(-1), "/crew cancel");
  t.like(waited.details.results[0], {
    text: "The parser.",
    usage: { tokens: { input: 1100, output: 20, total: 1120 } },
  });

  const failed = await pi.call("spawn_agent", { tasks: [scout("Fail now", { model: "small" })] });
  t.like(failed.details.results[0], { name: "scout-2", status: "failed", error: { code: "EXECUTION_FAILED" } });
  t.regex(failed.text, /No quota/);
  t.regex(failed.text, /^EXECUTION_FAILED: The model request failed: .*\. Use send_agent to try again/m);
  t.is(model.childRequests("Fail now")[0].model, "small");

  t.like((await pi.call("send_agent", { name: "scout", message: "Once more" })).details, {
    run: 2,
    delivery: "started",
  });
  t.is((await stuck.reached).messages[0].text, "Map it");
  t.regex((await pi.call("send_agent", { name: "scout", message: "x".repeat(4097) })).text, /^LIMIT_EXCEEDED/);
  t.deepEqual((await pi.call("cancel_agent", { name: "scout" })).details, {
    name: "scout",
    run: 2,
    status: "cancelled",
  });
  t.like(
    (await pi.news()).map(({ details }) => details.results[0]),
    [{ run: 2, status: "cancelled" }],
  );

  const { details } = await pi.call("wait_agent", { timeoutSeconds: 0 });
  t.deepEqual(details.results, []);
  t.like(details.children, [
    { name: "scout", task: "Map it", state: "cancelled" },
    { name: "scout-2", state: "failed" },
  ]);
  const { tokens: parentTokens } = await pi.send("get_session_stats");
  t.is(parentTokens.total, model.parentRequests.length * 110, "the children's usage stays out of the parent's");
});

test("crews.yml sets the concurrency, a bad one refuses to spawn, and a waiting call shows progress", async (t) => {
  const { pi, model, home } = await startPi(t, { files: { "crews.yml": "concurrency: 17" } });
  const tasks = ["Wait", "Next"].map((task) => ({ agent: "reviewer", task }));
  t.regex((await pi.call("spawn_agent", { tasks })).text, /^CONFIG_INVALID: .*crews\.yml/);

  home.write({ "crews.yml": "concurrency: 1\nmaxCost: 0.005" });
  model.child("Wait", bash("until [ -e go ]; do sleep 0.05; done"), "Waited.");
  model.child("Next", bash("true"), "Never said.");
  const spawned = pi.call("spawn_agent", { tasks });
  const { partialResult } = await pi.event((event) => event.partialResult?.details.pending[0]?.tools.length > 0);
  t.like(partialResult.details.pending, [{ state: "running", tools: [{ name: "bash" }] }, { state: "queued" }]);
  t.regex(partialResult.content[0].text, /reviewer \(reviewer\): running bash for/);
  await pi.send("bash", { command: "touch go", excludeFromContext: true });

  t.like((await spawned).details.results, [
    { status: "completed" },
    { status: "failed", error: { code: "LIMIT_EXCEEDED" } },
  ]);
  t.regex((await pi.call("spawn_agent", { tasks })).text, /^LIMIT_EXCEEDED: .*maxCost/);
});

test("the tools and the guidance add under 1,000 tokens to a request, and only what the parent may use", async (t) => {
  const home = await aHome(t);
  const requestWith = async (...args) => {
    await home.print("Hello.", { args });
    return home.model.parentRequests.at(-1);
  };
  const bare = await requestWith("--no-extensions");
  const full = await requestWith();
  const added = (full.bytes - bare.bytes) / 4;
  t.log(
    `${added} tokens, of which the tools take ${JSON.stringify(full.body.tools).length - JSON.stringify(bare.body.tools).length} bytes`,
  );
  t.deepEqual(full.tools.slice(-5), ["spawn_agent", "wait_agent", "send_agent", "cancel_agent", "apply_agent"]);
  t.regex(full.system, /<crews_agents>.*worker \(own worktree\)/s);
  t.true(added < 1000);

  const readOnly = await requestWith("--tools", "read,wait_agent,apply_agent");
  t.deepEqual(readOnly.tools, ["read", "wait_agent"]);
  t.notRegex(readOnly.system, /crews_agents/);
});
