// Workers in a real Pi, for tests of what happens to their worktrees afterwards.
import { bash } from "./pi.js";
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
