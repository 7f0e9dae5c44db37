// An extension that frame.ts loads into Pi. It times every frame, and `/count-timers` counts the timers.
import { createHook } from "node:async_hooks";
import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type TUI, TuiAltScreen } from "@earendil-works/pi-tui";

export type FrameRecord = { ms: number; columns: number; onScreen: boolean };
/** `pending` are the timers that our code has set and that have not ended. `frames` were drawn during the wait. */
export type TimerRecord = { pending: string[]; frames: number };

/** Pi itself runs from compiled files. */
const OUR_CODE = /\/src\/.*\.ts:/;

export default function probe(pi: ExtensionAPI): void {
  const { PROBE_LOG = "", PROBE_IDLE_MS } = process.env;
  const log = (record: FrameRecord | TimerRecord) => appendFileSync(PROBE_LOG, `${JSON.stringify(record)}\n`);

  let frames = 0;
  const renderer = TuiAltScreen.prototype as unknown as { doRender(this: TUI): void };
  const { doRender } = renderer;
  renderer.doRender = function () {
    const start = performance.now();
    doRender.call(this);
    frames++;
    log({ ms: performance.now() - start, columns: this.terminal.columns, onScreen: this.hasOverlay() });
  };

  const origins = new Map<number, Error>();
  Error.stackTraceLimit = 40;
  createHook({
    init: (id, type) => void (type === "Timeout" && origins.set(id, new Error())),
    destroy: (id) => void origins.delete(id),
  }).enable();

  pi.registerCommand("count-timers", {
    async handler(_line, ctx) {
      // The Enter that ran this command draws a frame of its own.
      await setTimeout(500);
      const before = frames;
      await setTimeout(Number(PROBE_IDLE_MS));
      const stacks = [...origins.values()].map(({ stack = "" }) => stack);
      log({ pending: stacks.filter((stack) => OUR_CODE.test(stack)), frames: frames - before });
      ctx.ui.notify("Counted");
    },
  });
}
