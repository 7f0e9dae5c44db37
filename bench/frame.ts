// The cost of a frame of the conversation and diff screens, in a real Pi in tmux, and the timers that are left when all is idle.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fauxAssistantMessage, fauxText, fauxToolCall } from "@earendil-works/pi-ai";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, call, type Reply } from "../scripts/scripted/replies.ts";
import { TmuxPi, without } from "../scripts/scripted/tmux.ts";
import type { FrameRecord, TimerRecord } from "./frame-probe.ts";

type FrameOptions = { messages?: number; streamMs?: number; idleMs?: number };

/** Times are those of Pi's whole frame: the chat and the panel beneath, the screen, the comparison and the write. */
type FrameFigures = {
  messages: number;
  frames: number;
  /** The first opening also pays for Pi's first use of its Markdown parser and its syntax highlighter. */
  firstOpeningMs: number;
  openingMs: number;
  resizeMs: number;
  medianMs: number;
  p95Ms: number;
  worstMs: number;
  /** The stacks of the timers that pi-crews has set, and the frames drawn, with every child ended. */
  idle: TimerRecord;
  /** The same while the children work, which shows that the count can see a timer. */
  working: TimerRecord;
};

const STREAMERS = ["long", "second", "third", "fourth"];
const SIZE = { columns: 160, rows: 50 };
const NARROWER = 120;
const PARAGRAPH = "The **parser** keeps `tokens` in order, and reports the first one that does not fit the grammar. ";

function readRecords(log: string): (FrameRecord | TimerRecord)[] {
  const lines = readFileSync(log, "utf8").split("\n");
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}

/** Pi's whole frame while the user pages, jumps and searches in the diff of a worker that added 5,000 files. */
export async function measureDiffFrames(): Promise<Pick<FrameFigures, "frames" | "medianMs" | "p95Ms" | "worstMs">> {
  const home = await PiHome.create({ args: ["-e", join(import.meta.dirname, "frame-probe.ts")] });
  const tui = new TmuxPi(join(home.folder, "tmux"));
  const log = join(home.folder, "probe.jsonl");
  try {
    const launch = home.launch({ env: { PROBE_LOG: log } });
    execFileSync("sh", ["-c", "git init -q && git commit -q --allow-empty -m Start"], launch);
    await tui.start(launch, SIZE);
    home.model.child("Add files", bash('for n in $(seq 5000); do printf "a\\nb\\nc\\n" > file-$n.txt; done'), "Added.");
    home.model.parent(call("spawn_agent", { tasks: [{ agent: "worker", task: "Add files" }] }), "It is done.");
    await tui.submit("Start");
    await tui.see("It is done.");
    await tui.submit("/crew diff worker");
    let screen = await tui.see("1 of 5,000");
    const round = ["space", "right", "G", "b", "left", "tab", "pageUp", "4", "down", "enter"];
    for (const key of Array(5).fill(round).flat()) {
      const before = screen;
      await tui.press(key);
      screen = await tui.see((now) => now !== before);
    }
    const times = readRecords(log).flatMap((record) => ("ms" in record && record.onScreen ? [record.ms] : []));
    return quantiles(times);
  } finally {
    await tui.quit();
    await home.dispose();
  }
}

function quantiles(times: number[]) {
  const sorted = times.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.floor(share * (sorted.length - 1))];
  return { frames: sorted.length, medianMs: at(0.5), p95Ms: at(0.95), worstMs: at(1) };
}

export async function measureFrames({
  messages = 2000,
  streamMs = 5000,
  idleMs = 3000,
}: FrameOptions = {}): Promise<FrameFigures> {
  const home = await PiHome.create({ args: ["-e", join(import.meta.dirname, "frame-probe.ts")] });
  const tui = new TmuxPi(join(home.folder, "tmux"));
  const log = join(home.folder, "probe.jsonl");
  const env = { PROBE_LOG: log, PROBE_IDLE_MS: String(idleMs) };
  const records = () => readRecords(log);
  const timers = () => records().filter((record) => "pending" in record);
  const countTimers = async (): Promise<TimerRecord> => {
    const counted = timers().length;
    await tui.submit("/count-timers");
    await tui.see(() => timers().length > counted);
    return timers()[counted];
  };

  try {
    await tui.start(home.launch({ env }), SIZE);
    const stopStreaming = await startStreaming(home, tui, messages);
    const working = await countTimers();
    await tui.press("down", "enter");
    await tui.see("1 of 4");
    await tui.press("escape");
    await tui.see(without("1 of 4"));
    await tui.press("enter");
    await tui.see("1 of 4");
    await setTimeout(streamMs);
    await tui.resize(NARROWER, SIZE.rows);
    await tui.see(() => records().some((record) => "ms" in record && record.columns === NARROWER));

    // Leaving the screen in the middle of a command must also end the timer of that command's row.
    stopStreaming();
    await tui.see("Elapsed");
    await tui.press("escape");
    await tui.see(without("1 of 4"));
    await tui.submit("/crew cancel");
    await tui.see("4 finished", without("Working"));
    const idle = await countTimers();

    const all = records().filter((record) => "ms" in record);
    const openings = all.filter(({ onScreen }, index) => onScreen && !all[index - 1].onScreen);
    const [resized] = all.filter(({ columns }) => columns === NARROWER);
    const steady = all.flatMap((frame) =>
      frame.onScreen && frame !== resized && !openings.includes(frame) ? [frame.ms] : [],
    );
    return {
      messages,
      ...quantiles(steady),
      firstOpeningMs: openings[0].ms,
      openingMs: openings[1].ms,
      resizeMs: resized.ms,
      idle,
      working,
    };
  } finally {
    await tui.quit();
    await home.dispose();
  }
}

/** The first child runs once, has its conversation lengthened on disk, and is continued beside three new ones. */
async function startStreaming(home: PiHome, tui: TmuxPi, messages: number): Promise<() => void> {
  const { model } = home;
  const [long, ...others] = STREAMERS.map((name) => ({ agent: "reviewer", name, task: `Stream as ${name}` }));
  model.child(long.task, "Ready.");
  model.parent(call("spawn_agent", { tasks: [long] }), "One is done.");
  await tui.submit("Start one");
  await tui.see("One is done.");
  lengthen(join(home.agentDir, "crews"), messages);

  let streaming = true;
  const words = PARAGRAPH.split(/(?<= )/);
  const drip =
    (count: number): Reply =>
    async () => {
      await setTimeout(20);
      if (!streaming) return bash("echo started; sleep 600");
      return [words[count % words.length], count % 60 === 59 ? "\n\n" : "", drip(count + 1)];
    };
  for (const { task } of [long, ...others]) model.child(task, drip(0));
  const resume = call("send_agent", { name: long.name, message: "Go on" });
  model.parent(resume, call("spawn_agent", { tasks: others, background: true }), "All are streaming.");
  await tui.submit("Start all");
  await tui.see("All are streaming.", "4 working");
  return () => {
    streaming = false;
  };
}

function lengthen(crews: string, messages: number): void {
  const [file] = readdirSync(crews, { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".jsonl"));
  const session = SessionManager.open(join(crews, file));
  const output = Array.from({ length: 12 }, (_, line) => `ok ${line} - parses the sample`).join("\n");
  for (let step = 0; step < messages / 2; step++) {
    const command = fauxToolCall("bash", { command: `npm test -- case-${step}` });
    session.appendMessage(
      fauxAssistantMessage([fauxText(`${PARAGRAPH}\n\n\`\`\`ts\nparse(${step});\n\`\`\``), command]),
    );
    const content = [fauxText(output)];
    session.appendMessage({
      role: "toolResult",
      toolCallId: command.id,
      toolName: "bash",
      content,
      isError: false,
      timestamp: 0,
    });
  }
}
