// What a worktree child has of the checkout's surroundings, and what it has to itself.
import { once } from "node:events";
import { globSync, mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import test from "ava";
import { reservePorts } from "../../src/pi/tcp-ports.ts";
import { aParent, NEVER, writeFiles } from "../support/children.js";
import { bash, held, startPi } from "../support/pi.js";
import { aRepo, tempFolder } from "../support/repos.js";

const agent = (fields) => `---\nname: builder\ndescription: Builds\nisolation: worktree\n${fields}\n---\nBuild.`;

test.serial("a worktree child has the parent's instruction files, and none from above its worktree", async (t) => {
  const above = tempFolder(t);
  const checkout = join(above, "project");
  writeFiles(above, {
    "AGENTS.md": "Rule above the repository.",
    "project/AGENTS.md": "Rule as the checkout has it.",
    "project/app/AGENTS.override.md": "Rule that git ignores.",
    "project/app/AGENTS.md": "Rule that is overridden.",
    "project/app/.pi/SYSTEM.md": "Rule of an ignored opening.",
    "project/app/.pi/APPEND_SYSTEM.md": "Rule of an ignored appendix.",
    "trees/AGENTS.md": "Rule above the worktree.",
    "trees/one/AGENTS.md": "Rule as the worktree has it.",
    "trees/one/app/AGENTS.md": "Rule that is overridden.",
  });
  const { open } = await aParent(t, { cwd: join(checkout, "app"), trusted: true });
  const child = await open({
    cwd: join(above, "trees/one/app"),
    worktree: { path: join(above, "trees/one"), checkout },
  });
  await child.does("Done.");
  const { system } = child.requests[0];
  t.deepEqual(system.match(/Rule (?!of).*?\./g), [
    "Rule above the repository.",
    "Rule as the worktree has it.",
    "Rule that git ignores.",
  ]);
  t.regex(system, /Rule of an ignored opening.*Rule of an ignored appendix/s);
  t.false(system.includes("trees/one"));

  const untrusting = await aParent(t, { cwd: join(checkout, "app") });
  const guarded = await untrusting.open({ inWorktree: true });
  await guarded.does("Done.");
  t.notRegex(guarded.requests[0].system, /Rule of/);
});

for (const shellPath of ["/bin/bash", "/bin/sh"]) {
  test.serial(`in ${shellPath}, a variable that names a path of the checkout names the worktree's copy`, async (t) => {
    const folder = tempFolder(t);
    const [checkout, path, alias] = ["it's [a] $project", "it's [a] $project.trees/*", "alias"].map((name) =>
      join(folder, name),
    );
    writeFiles(checkout, { "src/a": "", "only-here/a": "", ".venv/bin/python": "" });
    writeFiles(path, { "src/a": "" });
    symlinkSync(checkout, alias);
    const env = {
      LIST: `${checkout}/src::/usr/lib:${checkout}/only-here:${checkout}/src:`,
      ROOT: `${checkout}/`,
      LINKED: `${alias}/src`,
      NEIGHBOUR: `${checkout}.trees`,
      HIDDEN: checkout,
      XDG_DATA_HOME: `${checkout}/src`,
      VIRTUAL_ENV: `${checkout}/.venv`,
      CARGO_TARGET_DIR: `${checkout}/target`,
      PATH: `${checkout}/.venv/bin:${process.env.PATH}`,
      "NOT-A-NAME": checkout,
    };
    const settings = { shellPath, shellCommandPrefix: "unset HIDDEN; set -eu" };
    const { open } = await aParent(t, { cwd: checkout, env, settings });
    const { session } = await open({ cwd: path, worktree: { path, checkout } });
    const variables = async () => {
      const { output } = await session.runCommand("env", 60, NEVER);
      return Object.fromEntries(output.split("\n").map((line) => line.split(/=(.*)/, 2)));
    };

    const before = await variables();
    t.like(before, {
      LIST: `${path}/src::/usr/lib:${checkout}/only-here:${path}/src:`,
      ROOT: `${path}/`,
      LINKED: `${path}/src`,
      NEIGHBOUR: env.NEIGHBOUR,
      HIDDEN: undefined,
      XDG_DATA_HOME: env.XDG_DATA_HOME,
      VIRTUAL_ENV: undefined,
      CARGO_TARGET_DIR: undefined,
    });
    t.notRegex(before.PATH, /\.venv/);

    for (const made of [".venv/bin", "target"]) mkdirSync(join(path, made), { recursive: true });
    const after = await variables();
    t.like(after, { VIRTUAL_ENV: `${path}/.venv`, CARGO_TARGET_DIR: `${path}/target` });
    t.is(after.PATH.replace(`${path}/.venv/bin:`, ""), before.PATH);
    t.not(after.PATH, before.PATH);
  });
}

test.serial("a check runs the worker's code though a variable names the checkout's", async (t) => {
  const repo = aRepo(t, { "src/module.js": "", ".gitignore": "AGENTS.md\n" });
  repo.write({ "AGENTS.md": "An ignored rule." });
  const files = { "agents/builder.md": agent(`check: node -e 'require("module.js")'`) };
  const { pi, model } = await startPi(t, { cwd: repo.path, files, env: { NODE_PATH: repo.at("src") } });
  model.child("Break it", bash("echo '(' > src/module.js"));
  const tasks = ["Break it", "Leave it"].map((task) => ({ agent: "builder", task }));
  const { results } = (await pi.call("spawn_agent", { tasks })).details;
  t.deepEqual(
    results.map(({ artifacts }) => artifacts.check.exitCode),
    [1, 0],
  );
  t.regex(model.childRequests("Break it")[0].system, /An ignored rule/);
});

test.serial("workers know their siblings, and have a name and ten ports that no other Pi gives out", async (t) => {
  const SHOW = "echo $PI_CREWS_NAME $PI_CREWS_PORT";
  const files = { "agents/builder.md": agent(`setup: ${SHOW} > set-up\ncheck: ${SHOW}`) };
  const { pi, model, home } = await startPi(t, { cwd: aRepo(t).path, files });
  const names = ["api", "web"];
  const steps = names.map(() => held("Done."));
  for (const [at, name] of names.entries()) model.child(`Serve ${name}`, bash(`cat set-up; ${SHOW}`), steps[at]);
  const spawning = pi.call("spawn_agent", {
    tasks: names.map((name) => ({ agent: "builder", name, task: `Serve ${name}` })),
  });
  await Promise.all(steps.map(({ reached }) => reached));

  const requests = names.map((name) => model.childRequests(`Serve ${name}`)[1]);
  const ports = requests.map(({ briefing }) => /Your ports are (\d+) to (\d+)\./.exec(briefing).slice(1).map(Number));
  t.true(Math.abs(ports[0][0] - ports[1][0]) >= 10);
  for (const [at, { briefing, latest }] of requests.entries()) {
    t.is(ports[at][1], ports[at][0] + 9);
    t.is(latest[0], `${names[at]} ${ports[at][0]}\n`.repeat(2));
    t.true(briefing.includes(`tasks of their own now: ${names[1 - at]}.`));
  }
  t.is(requests[0].system, requests[1].system);

  // This process stands for another Pi, whose child would like the very same ports.
  const folder = join(home.agentDir, globSync("**/api/**/conversation.jsonl", { cwd: home.agentDir })[0], "..");
  const mine = await reservePorts(folder);
  mine.release();
  t.not(mine.first, ports[0][0]);

  for (const step of steps) step.release();
  const { results } = (await spawning).details;
  t.deepEqual(
    results.map(({ artifacts }) => artifacts.check.tail.trim()),
    names.map((name, at) => `${name} ${ports[at][0]}`),
  );
  const freed = await reservePorts(folder);
  freed.release();
  t.is(freed.first, ports[0][0]);
});

test.serial("ports are passed over while a server has one of them", async (t) => {
  const key = tempFolder(t);
  const usual = await reservePorts(key);
  const server = createServer().listen(usual.first + 9, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  usual.release();
  const other = await reservePorts(key);
  other.release();
  t.not(other.first, usual.first);
});
