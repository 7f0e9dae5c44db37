import test from "ava";
import { measureFrames } from "../../../bench/frame.ts";

test("the panel ticks while children work, and no timer of ours is left once they have ended", async (t) => {
  const { working, idle } = await measureFrames({ messages: 20, streamMs: 0, idleMs: 0 });
  t.true(working.pending.some((stack) => stack.includes("panel.ts")));
  t.deepEqual(idle.pending, []);
});
