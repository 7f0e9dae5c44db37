// What a Pi process holds, measured from inside it, and how much more of that counts as a leak.
import { listProcesses } from "../../src/engine/index.ts";

/** Compiled code and caches keep growing for a while after the warm-up. A leak of 30 KB a run exceeds this in 500. */
const HEAP_SLACK_MIB = 15;
/** Idle connections to the model stay open for a few seconds. */
const CONNECTION_WAIT_MS = 6000;

export const MEASURING_COMMANDS = {
  "extensions/soak.js": `
    import { existsSync, readdirSync } from "node:fs";
    import { setTimeout } from "node:timers/promises";
    import { setFlagsFromString } from "node:v8";
    import { runInNewContext } from "node:vm";

    export default (pi) => {
      pi.registerCommand("reload-when-idle", { handler: (_args, ctx) => ctx.waitForIdle().then(() => ctx.reload()) });
      pi.registerCommand("measure", {
        handler: async (_args, ctx) => {
          setFlagsFromString("--expose-gc");
          const collect = runInNewContext("gc");
          collect();
          await setTimeout(${CONNECTION_WAIT_MS});
          collect();
          const { heapUsed, external } = process.memoryUsage();
          const MiB = (bytes) => Math.round(bytes / 2 ** 20);
          ctx.ui.notify(JSON.stringify({
            heapMiB: MiB(heapUsed + external),
            peakMiB: MiB(process.resourceUsage().maxRSS * 1024),
            files: readdirSync("/dev/fd").length,
            threads: existsSync("/proc/self/task") ? readdirSync("/proc/self/task").length : 0,
          }));
        },
      });
    };`,
};

export async function measure(pi, home) {
  const { notices } = await pi.prompt("/measure");
  const started = (await listProcesses()).filter(({ environment }) => environment.includes(`HOME=${home.folder}`));
  return { ...JSON.parse(notices.at(-1)), processes: started.length };
}

export function leaks(before, after, { peakMiB }) {
  const allowed = { ...before, heapMiB: before.heapMiB + HEAP_SLACK_MIB, peakMiB };
  return Object.entries(allowed).flatMap(([what, most]) =>
    after[what] > most ? [`${what} went from ${before[what]} to ${after[what]}, past ${most}`] : [],
  );
}
