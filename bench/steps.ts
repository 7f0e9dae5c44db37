// What a checkpoint adds to a worker's step in a real Pi, when the model takes a second over each reply.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, call, held, type Reply, type Request } from "../scripts/scripted/replies.ts";
import { median } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";

const THINKING_MS = 1000;
const TASK = "Take your steps.";

/** Times one command after a step that wrote, whose checkpoint it must wait for, and after one that only read. */
export async function measureSteps(checkout: Checkout, tree: string, rounds: number): Promise<[string, string][]> {
  const home = await PiHome.create({ cwd: checkout.path });
  try {
    home.write({ "crews.yml": `worktreeRoot: ${JSON.stringify(join(home.folder, "worktrees"))}\n` });
    const pi = home.rpc();
    let reply: Reply = bash("pwd");
    let waiting = held(() => reply);
    home.model.child(TASK, waiting);
    const spawned = pi.call("spawn_agent", { tasks: [{ agent: "worker", task: TASK }] });
    await waiting.reached;

    /** Times a step from the model's reply to its next request. `during` plays the step's writing. */
    const step = async (next: Reply, during?: () => void): Promise<{ ms: number; request: Request }> => {
      await setTimeout(THINKING_MS);
      during?.();
      const answered = waiting;
      [reply, waiting] = [next, held(() => reply)];
      home.model.child(TASK, waiting);
      const start = performance.now();
      answered.release();
      const request = await waiting.reached;
      return { ms: performance.now() - start, request };
    };
    const folder = (await step(bash("pwd"))).request.latest[0].trim();
    const commit = "git add --all && git -c user.name=Bench -c user.email=bench@example.invalid commit -qnm Step";
    const figures: [string, string][] = [];
    for (const [what, command] of Object.entries({ "edits files": "true", "edits files and commits": commit })) {
      const added: number[] = [];
      while (added.length < rounds * 3) {
        await step(bash(command), () => makeDirty(checkout, folder, 1 + added.length, randomUUID()));
        const afterWriting = await step(bash("true"));
        await step(call("read", { path: checkout.files[0], limit: 1 }));
        added.push(afterWriting.ms - (await step(bash("true"))).ms);
      }
      const figure = [median(added), Math.max(...added)].map((ms) => ms.toFixed(1)).join(", ");
      figures.push([`${tree}: added by the checkpoint of a step that ${what}: median, worst`, `${figure} ms`]);
    }
    reply = "Finished.";
    waiting.release();
    await spawned;
    // A checkpoint that fails costs no time.
    assert.doesNotMatch(await pi.command("/crew rewind worker"), /no checkpoint|^[A-Z_]+:/);
    assert.match(await pi.command("/crew remove"), /^removed /);
    await pi.quit();
    return figures;
  } finally {
    await home.dispose();
  }
}
