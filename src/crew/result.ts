// Puts a run's result together from what the child wrote, how the run ended and what it left.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Failure } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import type { Result } from "../contract/results.ts";
import { messageOf } from "../engine/index.ts";
import { firstBytes } from "../text/cut.ts";
import { firstLinesOf, LATER_ANSWER } from "../text/evidence.ts";
import type { Child, Outcome } from "./child.ts";
import type { PromptEnd } from "./child-port.ts";
import type { Ending } from "./records.ts";
import type { Saved } from "./run-environment.ts";

/** What a child wrote over the prompts of one run: all its answers, or without any, its last remark. */
export class RunText {
  #answers = "";
  #remark = "";
  #isCut = false;

  get text(): string {
    return this.#answers || this.#remark;
  }

  add({ kind, text, isRemark }: PromptEnd): void {
    if (isRemark) this.#remark = text || this.#remark;
    else if (text) {
      this.#answers += (this.#answers && !this.#isCut ? LATER_ANSWER : "") + text;
      this.#isCut = kind === "cut";
    }
    // A remark that is followed by silence would pass for the report.
    if (kind === "empty") this.#remark = "";
  }
}

type Fields = Omit<Result, "name" | "agent" | "run" | "text" | "truncated" | "outputPath">;

/** A failure to save turns a completed run into a failed one. Any other keeps its status, and reports both causes. */
function withFailure<T extends Outcome>(outcome: T, failure: Failure | undefined): T {
  if (!failure) return outcome;
  const { status, error } = outcome;
  return {
    ...outcome,
    status: status === "completed" ? "failed" : status,
    error: error ? { code: error.code, message: `${failure.message} ${error.message}` } : failure,
  };
}

/** Writes the whole text to the run's folder, and returns a result that holds its start. */
export function writeResult(child: Child, run: number, wholeText: string, fields: Fields): Result {
  const outputPath = join(child.worktree.results.folderOf(run), "result.md");
  const text = firstBytes(wholeText, LIMITS.resultBytes);
  const truncated = text.length < wholeText.length;
  const result = { name: child.name, agent: child.definition.agent, run, ...fields, text, truncated, outputPath };
  try {
    mkdirSync(dirname(outputPath), { recursive: true, mode: 0o700 });
    writeFileSync(outputPath, wholeText);
    return result;
  } catch (error) {
    const message = `The result could not be written (${messageOf(error)}). Make room or restore access, then continue the child with send_agent.`;
    return withFailure(result, { code: "EXECUTION_FAILED", message });
  }
}

type Finished = Fields & { text: string; workedMs: number };

export function endingOf(child: Child, { text, workedMs, ...fields }: Finished, saved: Saved): Ending {
  const { failure, checkedTree, examinedTree, ...left } = saved;
  const result = writeResult(child, child.state.run, text, withFailure({ ...fields, ...left, workedMs }, failure));
  return { result, workedMs, checkedTree, examinedTree, firstLines: examinedTree ? firstLinesOf(text) : undefined };
}
