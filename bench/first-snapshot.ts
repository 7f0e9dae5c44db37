// A process of its own, so that nothing is cached and neither the threads nor libgit2 have started.
import { enableCompileCache } from "node:module";
import { openRepo } from "../src/engine/git/repo.ts";
import { takeSnapshot } from "../src/engine/working-copy/snapshot.ts";
import { timed } from "./measure.ts";

// As Pi does.
enableCompileCache();
const [sample, { tree }] = await timed(
  async () => takeSnapshot(await openRepo(process.argv[2])),
  process.memoryUsage.rss(),
);
console.log(JSON.stringify({ sample, tree }));
