// The engine alone in a process, so that no baseline's garbage counts: 4 worktrees from the snapshot to the removal,
// with a commit in each.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { Repository } from "../src/engine/index.ts";
import { timed } from "./measure.ts";
import { git, spreadSubfolders } from "./shell.ts";

const [folder, agentDir] = process.argv.slice(2);
const sessionId = randomUUID();
const worktreeRoot = join(agentDir, "worktrees");
const repository = new Repository(folder, { agentDir, sessionId, worktreeRoot });
const { checkout } = repository;
const worktrees = ["a", "b", "c", "d"].map((name) => repository.worktree({ sessionId, name }));
await spreadSubfolders(worktreeRoot);
// As Pi does.
enableCompileCache();

const [sample] = await timed(async () => {
  const leases = worktrees.map((worktree) => worktree.lease());
  const base = await checkout.reserve(leases);
  const work = leases.map(async (leased) => {
    const watch = checkout.watch();
    const [, { path }] = await Promise.all([watch.started, leased.create(base)]);
    writeFileSync(join(path, "work.txt"), path);
    for (const args of ["status", "add --all", "commit -m Work"]) await git(path, args.split(" "));
    await Promise.all([leased.capture({ run: 1, agent: "worker", task: "Change" }), watch.finish()]);
  });
  await Promise.all(work);
  for (const leased of leases) await checkout.remove(leased).finally(() => leased.release());
  await repository.close();
}, process.memoryUsage.rss());
console.log(JSON.stringify(sample));
