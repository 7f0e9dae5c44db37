import test from "ava";
import { bash, held, startPi } from "../support/pi.js";
import { aRepo } from "../support/repos.js";
import { runWorkers } from "../support/workers.js";
import { Shell } from "./command.js";

test("the command works beside a live Pi that runs in a subfolder, and each sees what the other did", async (t) => {
  const repo = aRepo(t, { "a.txt": "a\n", "docs/b.txt": "b\n" });
  const { pi, home, model } = await startPi(t, { cwd: repo.at("docs") });
  const shell = new Shell(repo.path, home.agentDir);
  await runWorkers(pi, { done: "echo done > b.txt", gone: "echo gone > gone.txt" });
  await pi.command("/crew remove gone");
  const step = held("Done.");
  model.child("Keep busy", bash("echo busy > busy.txt"), step);
  await pi.call("spawn_agent", { tasks: [{ agent: "worker", name: "busy", task: "Keep busy" }], background: true });
  await step.reached;

  for (const command of ["diff", "apply", "undo", "refresh", "remove"]) {
    const { status, stderr } = await shell.run(command, "busy");
    t.is(status, 1);
    t.regex(stderr, /^pi-crews: WORKSPACE_BUSY: .*\n$/, command);
  }
  t.regex((await shell.run("remove", "done")).stderr, /^pi-crews: WORKSPACE_BUSY: .*Pi process/);
  const rows = await shell.json("list");
  t.like(rows, [
    { name: "busy", work: null, openInPi: true },
    { name: "done", work: "unapplied" },
    { name: "gone", work: "unapplied", worktreePath: null },
  ]);
  t.regex(await shell.ok("diff", "gone"), /^\+gone$/m);

  const inDocs = shell.in(repo.at("docs"));
  (await inDocs.worktree("mine")).write({ "a.txt": "mine\n" });
  t.regex(await shell.ok("diff", "mine"), /^\+mine$/m);
  await inDocs.ok("apply", "mine");
  t.is(repo.read("a.txt"), "mine\n");
  t.regex(await pi.command("/crew"), /cli-\w+\/mine: /);
  await shell.ok("undo", "mine");
  await shell.ok("remove", "mine");
  t.is(repo.read("a.txt"), "a\n");
  t.notRegex(await pi.command("/crew"), /\/mine: /);
  t.is((await inDocs.json("list")).length, 4);

  await shell.ok("apply", "done");
  t.is(repo.read("docs/b.txt"), "done\n");
  t.regex(await pi.command("/crew"), /^done \(worker\).*\n.*\n {2}work: applied$/m);
  t.regex(await pi.command("/crew undo done"), /^Undid result 1 of done/);
  t.is(repo.read("docs/b.txt"), "b\n");

  step.release();
  await pi.nextNews();
  await pi.quit();
  t.regex(await shell.ok("remove", "busy"), /^removed busy\n {2}Its work is not applied/);
});
