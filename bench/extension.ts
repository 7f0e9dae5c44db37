// What the extension costs inside Pi, apart from the git engine.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type HomeOptions, PiHome } from "../scripts/scripted/home.ts";
import { held } from "../scripts/scripted/replies.ts";
import type { RpcPi } from "../scripts/scripted/rpc.ts";
import { measureDiffFrames, measureFrames } from "./frame.ts";
import { median } from "./measure.ts";
import { git } from "./shell.ts";

type Figure = [what: string, value: string];

const ms = (value: number): string => `${Math.round(value)} ms`;

async function elapsed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function inHome<T>(options: HomeOptions, work: (home: PiHome) => Promise<T>): Promise<T> {
  const home = await PiHome.create(options);
  return work(home).finally(() => home.dispose());
}

async function startUp(home: PiHome, args: string[] = []): Promise<number> {
  const pi = home.rpc({ args });
  const time = await elapsed(() => pi.state());
  await pi.quit();
  return time;
}

/** The median of paired differences. The first pair only fills the caches. */
async function added(rounds: number, more: () => Promise<number>, less: () => Promise<number>): Promise<number> {
  const differences: number[] = [];
  for (let round = 0; round <= rounds; round++) differences.push((await more()) - (await less()));
  return median(differences.slice(1));
}

async function firstRequest(home: PiHome): Promise<{ time: number; bytes: number }> {
  const pi = home.rpc();
  await pi.state();
  const time = await elapsed(() => pi.prompt("Hello", "Hello."));
  await pi.quit();
  return { time, bytes: home.model.parentRequests.at(-1)?.bytes ?? 0 };
}

function againstPlainPi(): Promise<Figure[]> {
  const agent = "---\ndescription: Checks one part\ntools: read, grep\n---\nCheck the part.\n";
  const files = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`agents/agent-${n}.md`, agent]));
  return inHome({ settings: { packages: [] } }, (plain) =>
    inHome({}, (home) =>
      inHome({ files }, async (crowded): Promise<Figure[]> => {
        const firstTime = (of: PiHome) => async () => (await firstRequest(of)).time;
        const bytes = (await firstRequest(home)).bytes - (await firstRequest(plain)).bytes;
        return [
          [
            "Added to Pi's start-up, warm",
            ms(
              await added(
                15,
                () => startUp(home),
                () => startUp(plain),
              ),
            ),
          ],
          ["Added to every parent request", `${Math.round(bytes / 4)} tokens`],
          ["Added to the first prompt", ms(await added(5, firstTime(home), firstTime(plain)))],
          ["Added to the first prompt, with 200 agent files", ms(await added(5, firstTime(crowded), firstTime(plain)))],
        ];
      }),
    ),
  );
}

/** From the prompt that makes the parent call `spawn_agent` to the child's first request. */
async function openChild(pi: RpcPi, context: string): Promise<number> {
  const [task, answer] = [`Look at ${randomUUID()}.`, held()];
  pi.model.child(task, answer);
  const since = pi.events.length;
  const call = pi.call("spawn_agent", { tasks: [{ agent: "scout", task, context }] });
  await pi.event("tool_execution_start", since);
  const time = await elapsed(() => answer.reached);
  answer.release();
  await call;
  return time;
}

function children(): Promise<Figure[]> {
  return inHome({ settings: { compaction: { enabled: false } } }, async (home): Promise<Figure[]> => {
    const pi = home.rpc();
    const typical = async (context: string): Promise<number> => {
      const times: number[] = [];
      while (times.length < 5) times.push(await openChild(pi, context));
      return median(times);
    };
    const [first, later] = [await openChild(pi, "fresh"), await typical("fresh")];
    for (let turn = 0; turn < 25; turn++) await pi.prompt(`Turn ${turn}`, "A long answer. ".repeat(14_000));
    return [
      ["Opening the first child", ms(first)],
      ["Opening a later child", ms(later)],
      ["Forking a 5 MB conversation", ms(await typical("fork"))],
    ];
  });
}

function restoring(): Promise<Figure[]> {
  return inHome({}, async (home): Promise<Figure[]> => {
    const pi = home.rpc();
    const tasks = Array.from({ length: 8 }, () => ({ agent: "scout", task: "Look around." }));
    for (let call = 0; call < 25; call++)
      assert.equal((await pi.call("spawn_agent", { tasks })).details.results.length, 8);
    const args = ["--session", (await pi.state()).sessionFile];
    await pi.quit();
    const time = await added(
      5,
      () => startUp(home, args),
      () => startUp(home, [...args, "--no-extensions"]),
    );
    return [["Added to start-up by restoring 200 children", ms(time)]];
  });
}

function reporting(): Promise<Figure[]> {
  return inHome({}, async (home): Promise<Figure[]> => {
    await git(home.cwd, ["init", "--quiet"]);
    await git(home.cwd, ["commit", "--quiet", "--allow-empty", "--message", "Start"]);
    const pi = home.rpc();
    for (let session = 0; session < 50; session++) {
      await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: "Look around." }] });
      await pi.send("new_session");
    }
    const times: number[] = [];
    while (times.length < 3) times.push(await elapsed(() => pi.command("/crew")));
    return [["The /crew report with 50 old sessions", ms(median(times))]];
  });
}

async function frames(): Promise<Figure[]> {
  const { medianMs, p95Ms, worstMs, openingMs, resizeMs, idle } = await measureFrames();
  const diff = await measureDiffFrames();
  const exact = (value: number): string => value.toFixed(1);
  return [
    [
      "A frame of 2,000 messages while 4 children stream: median, p95, worst",
      `${[medianMs, p95Ms, worstMs].map(exact).join(", ")} ms`,
    ],
    ["Its first frame, and the one after a resize", `${[openingMs, resizeMs].map(exact).join(", ")} ms`],
    [
      "A frame of a 5,000-file diff: median, p95, worst",
      `${[diff.medianMs, diff.p95Ms, diff.worstMs].map(exact).join(", ")} ms`,
    ],
    ["Timers while the crew is idle", String(idle.pending.length)],
  ];
}

export async function measureExtension(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const measure of [againstPlainPi, children, restoring, reporting, frames]) figures.push(...(await measure()));
  return figures;
}
