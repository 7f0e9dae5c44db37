// One delegation through a real Pi that has just started. The model is scripted, and answers at once.
import assert from "node:assert/strict";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, held } from "../scripts/scripted/replies.ts";
import { peakMbOf, type Sample, timed } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";
import { spreadSubfolders, warm } from "./shell.ts";

export type Cycle = { start: Sample; finish: Sample; remove: Sample; trees: string[] };

export async function cycleThroughPi(checkout: Checkout, workers: number, work: string): Promise<Cycle> {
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

    const [start, { call, requests }] = await measure(async () => {
      const call = pi.call("spawn_agent", { tasks });
      const ended = call.then(({ text }) => assert.fail(`The call ended early: ${text}`));
      ended.catch(() => {});
      return { call, requests: await Promise.race([Promise.all(lastAnswers.map(({ reached }) => reached)), ended]) };
    });
    for (const { latest } of requests) makeDirty(checkout, latest[0].trim(), 1, work);
    const [finish, { details }] = await measure(() => {
      for (const answer of lastAnswers) answer.release();
      return call;
    });
    const [remove, answer] = await measure(() => pi.command("/crew remove"));
    assert.equal(answer.match(/^removed /gm)?.length, workers, answer);
    await pi.quit();
    const trees = details.results.map(({ artifacts }: { artifacts: { tree: string } }) => artifacts.tree);
    return { start, finish, remove, trees };
  } finally {
    await home.dispose();
  }
}
