// A process of its own, so that nothing is cached and neither the threads nor libgit2 have started.
import { enableCompileCache } from "node:module";
import { Repository } from "../src/engine/index.ts";
import { timed } from "./measure.ts";

const [checkout, agentDir] = process.argv.slice(2);
// As Pi does.
enableCompileCache();
const [sample, { tree }] = await timed(
  () => new Repository(checkout, { agentDir }).checkout.snapshot(),
  process.memoryUsage.rss(),
);
console.log(JSON.stringify({ sample, tree }));
