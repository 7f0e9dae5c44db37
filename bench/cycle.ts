// One delegation through a real Pi that has just started. The model is scripted.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, call, held } from "../scripts/scripted/replies.ts";
import { treeOf } from "./baselines.ts";
import { peakMbOf, type Sample, timed } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";
import { spreadSubfolders, touchMemory, warm } from "./shell.ts";

export type Cycle = { start: Sample; finish: Sample; remove: Sample };

/** How long the model takes over the call, from its name to its last argument. A real one takes longer. */
const WRITING_MS = 1000;

export async function cycleThroughPi(checkout: Checkout, workers: number): Promise<Cycle> {
  const home = await PiHome.create({ cwd: checkout.path });
  try {
    await spreadSubfolders(home.agentDir);
    await warm([checkout.path]);
    const pi = home.rpc();
    await pi.state();
    const idleMb = peakMbOf(pi.process.pid);
    const measure = async <T>(step: () => Promise<T>): Promise<[Sample, T]> => {
      const [sample, value] = await timed(step);
      return [{ ...sample, peakMb: peakMbOf(pi.process.pid) - idleMb, stallMs: 0 }, value];
    };
    const tasks = Array.from({ length: workers }, (_, n) => ({ agent: "worker", task: `Change part ${n}.` }));
    const lastAnswers = tasks.map(({ task }) => {
      const answer = held("Changed.");
      home.model.child(task, bash("pwd"), answer);
      return answer;
    });

    const spawning = call("spawn_agent", { tasks });
    const writing = held("");
    const turn = pi.prompt("Split the work.", [spawning, writing], "Done.");
    await writing.reached;
    await setTimeout(WRITING_MS);
    await touchMemory(checkout.bytes * workers);
    const [start, requests] = await measure(() => {
      writing.release();
      const ended = turn.then(({ results }) => assert.fail(`The call ended early: ${results[0]?.text}`));
      ended.catch(() => {});
      return Promise.race([Promise.all(lastAnswers.map(({ reached }) => reached)), ended]);
    });
    for (const { latest } of requests) makeDirty(checkout, latest[0].trim(), 1, randomUUID());
    const [finish, { result }] = await measure(() => {
      for (const answer of lastAnswers) answer.release();
      return pi.event("tool_execution_end");
    });
    await turn;
    for (const { artifacts } of result.details.results)
      assert.equal(artifacts.tree, await treeOf(artifacts.worktreePath));
    const [remove, answer] = await measure(() => pi.command("/crew remove"));
    assert.equal(answer.match(/^removed /gm)?.length, workers, answer);
    await pi.quit();
    return { start, finish, remove };
  } finally {
    await home.dispose();
  }
}
