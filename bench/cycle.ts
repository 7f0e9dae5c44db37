// Delegations through a real Pi that has just started. The model is scripted.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { globSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, call, held } from "../scripts/scripted/replies.ts";
import { treeOf } from "./baselines.ts";
import { peakMbOf, type Sample, timed } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";
import { spreadSubfolders, touchMemory, warm } from "./shell.ts";

type Delegation = { start: Sample; finish: Sample };
type Cycle = Delegation & { remove: Sample };

/** How long the model takes over the call, from its name to its last argument. A real one takes longer. */
const WRITING_MS = 1000;
const PLAIN_AGENT = "---\nname: plain\ndescription: Runs commands in the checkout.\ntools: bash\n---\nRun it.\n";

/** The first cycle runs all its code for the first time. `plain` is a child that needs no engine. */
export async function cycleThroughPi(
  checkout: Checkout,
  workers: number,
): Promise<{ first: Cycle; second: Cycle; plain: Delegation }> {
  const home = await PiHome.create({ cwd: checkout.path, files: { "agents/plain.md": PLAIN_AGENT } });
  try {
    const root = join(home.folder, "worktrees");
    home.write({ "crews.yml": `worktreeRoot: ${JSON.stringify(root)}\n` });
    await spreadSubfolders(root);
    const pi = home.rpc();
    await pi.state();
    const idleMb = peakMbOf(pi.process.pid);
    const measure = async <T>(step: () => Promise<T>): Promise<[Sample, T]> => {
      const [sample, value] = await timed(step);
      return [{ ...sample, peakMb: peakMbOf(pi.process.pid) - idleMb, stallMs: 0 }, value];
    };

    const delegate = async (agent: "worker" | "plain"): Promise<Delegation> => {
      const writes = agent === "worker";
      const tasks = Array.from({ length: workers }, () => ({ agent, task: `Do part ${randomUUID()}.` }));
      const lastAnswers = tasks.map(({ task }) => {
        const answer = held("Finished.");
        home.model.child(task, bash("pwd"), answer);
        return answer;
      });
      if (writes) await warm([checkout.path]);
      const writing = held("");
      const turn = pi.prompt("Split the work.", [call("spawn_agent", { tasks }), writing], "Done.");
      await writing.reached;
      await setTimeout(WRITING_MS);
      if (writes) await touchMemory(checkout.bytes * workers);
      const [start, requests] = await measure(() => {
        writing.release();
        const ended = turn.then(({ results }) => assert.fail(`The call ended early: ${results[0]?.text}`));
        ended.catch(() => {});
        return Promise.race([Promise.all(lastAnswers.map(({ reached }) => reached)), ended]);
      });
      const folders = requests.map(({ latest }) => latest[0].trim());
      if (writes) for (const [n, folder] of folders.entries()) makeDirty(checkout, folder, 1 + n, randomUUID());
      else assert.deepEqual(new Set(folders), new Set([checkout.path]));
      const [finish] = await measure(() => {
        for (const answer of lastAnswers) answer.release();
        return pi.next("tool_execution_end");
      });
      const [{ details }] = (await turn).results;
      for (const { artifacts } of writes ? details.results : [])
        assert.equal(artifacts.tree, await treeOf(artifacts.worktreePath));
      return { start, finish };
    };

    const cycle = async (): Promise<Cycle> => {
      const delegation = await delegate("worker");
      const [remove, answer] = await measure(() => pi.command("/crew remove"));
      assert.equal(answer.match(/^removed /gm)?.length, workers, answer);
      return { ...delegation, remove };
    };
    const first = await cycle();
    await backgroundDelete(root);
    const second = await cycle();
    await backgroundDelete(root);
    const plain = await delegate("plain");
    await pi.quit();
    return { first, second, plain };
  } finally {
    await home.dispose();
  }
}

/** Waits for it to end. */
async function backgroundDelete(root: string): Promise<void> {
  while (globSync(join(root, ".*.trash")).length > 0) await setTimeout(100);
}
