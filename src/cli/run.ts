// Runs one call in the current folder's repository, and turns its answer or its error into output and an exit status.
import { relative } from "node:path";
import { defaultAgentDir, EngineError, type OperationOptions, Repository } from "../engine/index.ts";
import { failureOf } from "../text/failures.ts";
import { type Call, usageOf } from "./arguments.ts";
import { type Answer, COMMANDS } from "./commands.ts";
import { complain, EXIT, ProgressLine, print, printJson } from "./output.ts";

export async function run(call: Call): Promise<number> {
  const cancel = new AbortController();
  // The second of a kind ends the process at once, which the engine recovers from like a crash.
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => cancel.abort());
  const progress = new ProgressLine();
  const options = { signal: cancel.signal, onProgress: progress.show };
  try {
    const { text, exact, json, ok, problems = [] } = await answer(call, options).finally(() => progress.erase());
    if (call.flags.json) printJson(json);
    else if (exact) process.stdout.write(`${text}\n`);
    else print(text);
    for (const problem of problems) complain(problem);
    return ok ? EXIT.done : EXIT.refused;
  } catch (error) {
    // Ctrl+C also ends git, so any error may follow it. Only one that says what is half written still matters.
    if (!cancel.signal.aborted || leftHalfWritten(error)) return report(call, error);
    complain("Cancelled.");
    return EXIT.cancelled;
  }
}

async function answer({ command, ...call }: Call, options: OperationOptions): Promise<Answer> {
  // The YAML parser is loaded only by the command that needs a setting.
  const settings = command === "new" ? await import("../agents/crew-settings.ts") : undefined;
  const { worktreeRoot } = settings?.loadCrewSettings(defaultAgentDir()) ?? {};
  const here = new Repository(currentFolder(), { worktreeRoot });
  // At the top, the records are those of a Pi that runs there, and no apply can delete the folder that git runs in.
  // A list is the same from any folder, and is spared the git processes that open the repository.
  const top = command === "list" ? here.folder : await here.top();
  const repository = top === here.folder ? here : new Repository(top, { worktreeRoot });
  const subfolder = relative(top, here.folder);
  return COMMANDS[command]({ ...call, repository, subfolder, options }).finally(() => repository.close());
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    throw new Error("The current folder no longer exists. Change to the checkout, then try again.");
  }
}

function leftHalfWritten(error: unknown): boolean {
  if (!(error instanceof EngineError)) return false;
  const { aftermath, problem } = error;
  return aftermath !== undefined || ("attempt" in problem && ["undo", "record-undo"].includes(problem.attempt));
}

function report({ command, flags }: Call, error: unknown): number {
  const failure = failureOf(error, "WORKSPACE_UNAVAILABLE", "shell");
  const wrongCall = error instanceof EngineError && ["bad-name", "bad-address"].includes(error.reason);
  if (flags.json) printJson({ error: failure });
  complain(`${failure.code}: ${failure.message}`, wrongCall ? usageOf(command) : undefined);
  return wrongCall ? EXIT.wrongCall : EXIT.refused;
}
