// Workers in a real Pi, for tests of what happens to their worktrees afterwards.
import { bash, call } from "./pi.js";
import { WorkTree } from "./repos.js";

let tasks = 0;

/** Runs one worker for each `name: shell command`, all from one base. Gives each one's result and `tree`, by name. */
export async function runWorkers(pi, commands, agent = "worker") {
  const batch = Object.entries(commands).map(([name, command]) => {
    const task = `Task ${++tasks} for ${name}.`;
    pi.model.child(task, bash(command), "Done.");
    return { agent, name, task };
  });
  const { details, isError, text } = await pi.call("spawn_agent", { tasks: batch });
  if (isError || details.results.some((result) => !result.artifacts)) throw new Error(text);
  return Object.fromEntries(
    details.results.map((result) => {
      const { task } = batch.find(({ name }) => name === result.name);
      return [result.name, { ...result, task, tree: new WorkTree(result.artifacts.worktreePath) }];
    }),
  );
}

/** Sends a worker one more shell command, and gives the result of that run. `instruction` goes to `send_agent`. */
export async function runAgain(pi, { name, task }, command, instruction) {
  pi.model.child(task, bash(command), "Done.");
  const { results } = await pi.prompt(
    `Continue ${name}.`,
    call("send_agent", { name, message: "Go on.", ...instruction }),
    call("wait_agent", { names: [name] }),
    "Done.",
  );
  if (results[0].isError) throw new Error(results[0].text);
  return results.at(-1).details.results[0] ?? (await pi.nextNews()).details.results[0];
}

/** A shell command that replaces one line of a file. */
export const setLine = (file, line, text) => `sed '${line}s/.*/${text}/' ${file} > next && mv next ${file}`;

/** For `files`: an extension that runs `code` each time the engine reaches `step`. It sees `count`, `fs` and `sh`. */
export const onStep = (step, code) => ({
  "extensions/on-step.ts": `import { subscribe } from "node:diagnostics_channel";
    import { execSync } from "node:child_process";
    import * as fs from "node:fs";
    export default () => {
      if (globalThis.watchesSteps) return;
      globalThis.watchesSteps = true;
      const sh = (command) => execSync(command, { stdio: "ignore" });
      let count = 0;
      subscribe("pi-crews:step", (step) => { if (step === ${JSON.stringify(step)}) { count++; ${code} } });
    };`,
});
