import test from "ava";
import { packPaths } from "../../../src/engine/git/path-list.ts";
import { newStatRows, sizeAt } from "../../../src/engine/system/file-stats.ts";
import { THREAD_COUNT } from "../../../src/engine/system/pool.ts";
import { runOnThreads, stopIdleThreads } from "../../../src/engine/system/threads.ts";
import { statJob } from "../../../src/engine/working-copy/scan/stat-diff.ts";
import { tempFolder, WorkTree } from "../../support/repos.js";

const threads = () => process.report.getReport().workers.length;

test("threads start only for work that pays, can be let go, and start again", async (t) => {
  const { path: root } = new WorkTree(tempFolder(t)).write({ a: "1", b: "22" });
  const sizes = async (microseconds) => {
    const rows = newStatRows(THREAD_COUNT + 2);
    await runOnThreads(
      statJob,
      { root, list: packPaths(["a", ...Array(THREAD_COUNT).fill("b")]), rows },
      { count: THREAD_COUNT + 1, microseconds },
    );
    return [sizeAt(rows, 0), sizeAt(rows, 1)];
  };
  t.deepEqual(await sizes(1), [1, 2]);
  t.is(threads(), 0);
  for (let round = 0; round < 2; round++) {
    t.deepEqual(await sizes(1e6), [1, 2]);
    t.is(threads(), THREAD_COUNT);
    await stopIdleThreads();
    t.is(threads(), 0);
  }
});
