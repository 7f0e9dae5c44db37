import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { measureCommand } from "./command.ts";
import type { EngineRun } from "./engine.ts";
import type { Row } from "./measure.ts";
import { chart, type Section, sectionTable, table, titleOf } from "./report.ts";
import { prepare, SHAPES } from "./shapes.ts";
import { git } from "./shell.ts";
import { measureSteps } from "./steps.ts";
import { measureWatch } from "./watch.ts";

const USAGE = `npm run bench -- [<repository or shape>...] [options]

  shapes     ${Object.keys(SHAPES).join(", ")} (default: 200 10k 100k)
  --parts    any of worktree,cycle,steps,includes,dependencies,commands,monitor,apply,memory,floors,extension,watch (default: all). Snapshots and scans run too, unless it is just steps
  --stores   libgit2, git, or both with a comma (default: libgit2)
  --workers  how many at once, such as 1,4 (default: 1)
  --rounds   for the slow operations (default: 3)
  --work     where the trees are kept between runs (default: in the temporary folder)
  --json     where the samples go (default: results.json in the work folder)
  --chart    an SVG file for the first tree's ratios`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    parts: {
      type: "string",
      default: "worktree,cycle,steps,includes,dependencies,commands,monitor,apply,memory,floors,extension,watch",
    },
    stores: { type: "string", default: "libgit2" },
    workers: { type: "string", default: "1" },
    rounds: { type: "string", default: "3" },
    work: { type: "string", default: join(tmpdir(), "pi-crews-bench") },
    json: { type: "string" },
    chart: { type: "string" },
    help: { type: "boolean" },
  },
});
if (values.help) {
  console.log(USAGE);
  process.exit();
}

// npm runs scripts from the package's folder, and the user's paths are from theirs.
const typed = (path: string): string => resolve(process.env.INIT_CWD ?? ".", path);
const work = typed(values.work);
const parts = values.parts.split(",");
mkdirSync(work, { recursive: true });

async function runEngine(request: EngineRun, store: string): Promise<Row[]> {
  const engine = fork(join(import.meta.dirname, "engine.ts"), { env: { ...process.env, PI_CREWS_STORE: store } });
  let rows: Row[] | undefined;
  engine.on("message", (message: Row[]) => {
    rows = message;
  });
  engine.send(request);
  const [code] = await once(engine, "exit");
  if (code !== 0 || !rows) throw new Error(`The benchmark failed on ${request.checkout.path}.`);
  return rows;
}

const machine = `${availableParallelism()} cores (${cpus()[0].model}), Node ${process.version}, ${await git(".", ["version"])}`;
console.log(`${machine}\nTimes are medians, with the range in brackets. A ratio is the baseline's median over ours.`);
const sections: Section[] = [];
const needsTrees = parts.some((part) => part !== "extension" && part !== "watch");
const trees = positionals.length > 0 ? positionals : needsTrees ? ["200", "10k", "100k"] : [];
const steps: [string, string][] = [];
for (const tree of trees) {
  if (parts.includes("steps")) {
    const checkout = await prepare(tree in SHAPES ? tree : typed(tree), work);
    steps.push(...(await measureSteps(checkout, basename(typed(tree)), Number(values.rounds))));
    if (parts.length === 1) continue;
  }
  for (const store of values.stores.split(",")) {
    for (const workers of values.workers.split(",").map(Number)) {
      const checkout = await prepare(tree in SHAPES ? tree : typed(tree), work);
      const rows = await runEngine({ checkout, work, workers, rounds: Number(values.rounds), parts }, store);
      const files = (await git(checkout.path, ["ls-files"])).split("\n").length;
      const section = { tree: basename(typed(tree)), files, store, workers, rows };
      sections.push(section);
      console.log(`\n${titleOf(section)}\n\n${sectionTable(section)}`);
    }
  }
}

const extension = parts.includes("extension")
  ? [...(await (await import("./extension.ts")).measureExtension()), ...(await measureCommand())]
  : [];
extension.push(...steps);
if (parts.includes("watch")) extension.push(...(await measureWatch()));
if (extension.length > 0) console.log(`\n${table([["The extension and the command", "Figure"], ...extension])}`);

const json = values.json ? typed(values.json) : join(work, "results.json");
writeFileSync(json, `${JSON.stringify({ machine, sections, extension }, null, 2)}\n`);
if (values.chart) writeFileSync(typed(values.chart), chart(sections[0]));
console.log(`\nAll samples: ${json}`);
