import { copyFile, mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { failingLines } from "../text/failing-lines.ts";
import type { CommandEnd } from "./child-port.ts";

/** Longer output is not read back, and only its end is searched. */
const SEARCHED_BYTES = 8 * 2 ** 20;

/** `tail` says what failed. `outputPath` has all of the output, where that is more. */
type CommandOutput = { tail: string; outputPath?: string; timedOut?: true };

/** Cuts the output of `setup` or `check` down for a model, and keeps all of a failed command's in `file`. */
export async function keepOutput(
  { exitCode, output, wholeOutputPath, timedOut }: Omit<CommandEnd, "blocked">,
  file: string,
): Promise<CommandOutput> {
  const ending = timedOut ? { timedOut: true as const } : {};
  const tail = failingLines(output);
  if (exitCode === 0 || (!wholeOutputPath && tail === output.trimEnd())) return { tail, ...ending };
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await (wholeOutputPath ? copyFile(wholeOutputPath, file) : writeFile(file, output));
    const canSearch = wholeOutputPath && (await stat(file)).size <= SEARCHED_BYTES;
    return { tail: canSearch ? failingLines(await readFile(file, "utf8")) : tail, outputPath: file, ...ending };
  } catch {
    // The verdict matters more than a copy that cannot be written.
    return { tail, ...ending };
  }
}
