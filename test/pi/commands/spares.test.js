import * as fs from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { call, held, startPi } from "../../support/pi.js";
import { aLargeProject, sparesDeleted, sparesOf, whenFolderChanges } from "../../support/spares.js";
import { runWorkers } from "../../support/workers.js";

test("a worker's folder is made while the call is written, serves the next worker, and ends with Pi", async (t) => {
  const repo = aLargeProject(t);
  const { home, pi } = await startPi(t, { cwd: repo.path });
  const spawnSlowly = async (agent, meanwhile) => {
    const writing = held("");
    const turn = pi.prompt("Go.", [call("spawn_agent", { tasks: [{ agent, task: "Look." }] }), writing], "Done.");
    await writing.reached;
    await meanwhile();
    writing.release();
    return (await turn).results[0].details.results[0];
  };
  await spawnSlowly("scout", () => pi.state());
  t.deepEqual(fs.readdirSync(dirname(repo.path)), ["project"]);

  const root = `${repo.path}.worktrees`;
  let prepared;
  const { artifacts } = await spawnSlowly("worker", async () => {
    await whenFolderChanges(dirname(repo.path), () => fs.existsSync(root));
    await whenFolderChanges(root, () => sparesOf(repo).length > 0);
    const [spare] = sparesOf(repo);
    await whenFolderChanges(spare, () => fs.existsSync(join(spare, "index")));
    prepared = fs.statSync(join(spare, "files")).ino;
  });
  t.is(fs.statSync(artifacts.worktreePath).ino, prepared);
  t.regex(await pi.command("/crew remove worker"), /^removed/);
  t.regex(await pi.command("/crew"), /^Spare folders: 1, \d/m);
  const { next } = await runWorkers(pi, { next: "true" });
  t.is(fs.statSync(next.tree.path).ino, prepared);
  await pi.command("/crew remove next");

  const reopened = await home.reopen(pi, { crash: true });
  await sparesDeleted(home.agentDir);
  await runWorkers(reopened, { last: "true" });
  await reopened.command("/crew remove last");
  await reopened.quit();
  await sparesDeleted(home.agentDir);
  t.deepEqual(fs.readdirSync(dirname(repo.path)), ["project"]);
});

test("spares: 0 keeps none", async (t) => {
  const repo = aLargeProject(t);
  const { pi } = await startPi(t, { cwd: repo.path, files: { "crews.yml": "spares: 0\n" } });
  await runWorkers(pi, { only: "true" });
  t.regex(await pi.command("/crew remove only"), /^removed/);
  t.deepEqual(sparesOf(repo), []);
});
