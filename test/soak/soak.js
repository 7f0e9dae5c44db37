// Drives one real Pi through many runs of random work, then checks that nothing was lost, doubled or leaked.
//
//   node test/soak/soak.js [--runs 500] [--seed 1] [--large]
//
// `--large` has ten times the children in flight, the steps in a run and the files in a change, under a memory cap.
// The seed fixes the choices. How they interleave with the children's work still depends on timing.
import { parseArgs } from "node:util";
import { PiHome } from "../../scripts/scripted/home.ts";
import { initRepo } from "../support/repos.js";
import { audit } from "./audit.js";
import { childReplies } from "./child-model.js";
import { Driver } from "./driver.js";
import { leaks, MEASURING_COMMANDS, measure } from "./resources.js";

const USUAL = { inFlight: 6, concurrency: 4, steps: 4, files: 10, heapMiB: 512, peakMiB: 1024 };
const LARGE = { ...USUAL, inFlight: 60, concurrency: 16, steps: 40, files: 100 };
const WARM_UP_RUNS = 12;

const { values } = parseArgs({
  options: {
    runs: { type: "string", default: "500" },
    seed: { type: "string", default: "1" },
    large: { type: "boolean", default: false },
  },
});
const size = values.large ? LARGE : USUAL;

const home = await PiHome.create({
  files: { ...MEASURING_COMMANDS, "crews.yml": `concurrency: ${size.concurrency}\n` },
  env: { NODE_OPTIONS: `--max-old-space-size=${size.heapMiB}` },
});
const repo = initRepo(home.cwd, { "README.md": "# Project\n", "shared.txt": "Every conflict is about this line.\n" });
const { files: _files, ...gitState } = repo.state();
const pi = home.rpc();
const faults = [];

/** Fills a session with runs and ends it, so that Pi can let go of its transcript. */
async function session(runs, sessionSize, seed) {
  home.model.otherwise = childReplies(home.model, sessionSize, seed);
  const driver = new Driver({ pi, repo, size: sessionSize, seed });
  await driver.drive(runs);
  const { sessionFile } = await pi.state();
  const open = await measure(pi, home);
  const { counts, problems } = audit(driver, sessionFile, repo);
  faults.push(...driver.problems, ...problems);
  await pi.send("new_session");
  await pi.call("wait_agent", { timeoutSeconds: 0 });
  return { counts: { ...counts, ...driver.counts }, open, closed: await measure(pi, home) };
}

try {
  const warmUp = await session(WARM_UP_RUNS, USUAL, `${values.seed}-warm-up`);
  const started = performance.now();
  const soak = await session(Number(values.runs), size, values.seed);
  console.log(`Seed ${values.seed}, ${Math.round((performance.now() - started) / 1000)} s`);
  console.table(soak.counts);
  console.table({ "after the warm-up": warmUp.closed, "at the end": soak.open, "in a new session": soak.closed });
  faults.push(...leaks(warmUp.closed, soak.closed, size));

  const { files: _now, ...gitStateNow } = repo.state();
  if (JSON.stringify(gitStateNow) !== JSON.stringify(gitState)) faults.push("HEAD, the index or a branch changed");
  const left = [
    ...repo.worktrees(),
    ...repo.refs("refs/pi-crews", "refs/pi-crews-base", "refs/pi-crews-steps"),
    repo.damage(),
  ];
  faults.push(...left.filter(Boolean).map((item) => `Left in the repository: ${item}`));
  const exit = await pi.quit();
  if (exit !== 0 || pi.stderr) faults.push(`Pi exited with ${exit}: ${pi.stderr}`);
} catch (error) {
  faults.push(error.stack);
}

if (faults.length === 0) {
  await home.dispose();
  console.log("Nothing was lost, delivered twice or leaked.");
} else {
  await pi.quit();
  await home.model.close();
  console.error(`${faults.length} faults. The records are kept in ${home.folder}\n${faults.join("\n")}`);
  process.exitCode = 1;
}
