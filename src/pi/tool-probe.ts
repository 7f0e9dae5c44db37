// Finds out, without writing anything, whether an extension's `bash`, `write` and `edit` work in a child's worktree.
// One that took its folder from `process.cwd()` works in the user's checkout, since children run in Pi's process.

import { randomUUID } from "node:crypto";
import { readFile, realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { contentText } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { CrewError } from "../contract/errors.ts";
import type { WorktreePlace } from "../crew/child-port.ts";
import { messageOf } from "../engine/startup.ts";
import { lastBytes } from "../text/cut.ts";
import { shellWord } from "../text/lists.ts";

type Place = WorktreePlace & { cwd: string };
type Answer = { text: string; readCwd: boolean };
type Finding = { verdict: "worktree" | "elsewhere" | "unknown"; answer: string };

/** No file system takes a name this long, so writing to it fails, and the error tells in which folder. */
const PROBE_NAME = "pi-crews-probe";
const IMPOSSIBLE_NAME = PROBE_NAME.padEnd(300, "_");
const FILE_INPUTS = {
  write: { path: IMPOSSIBLE_NAME, content: "" },
  edit: { path: IMPOSSIBLE_NAME, edits: [{ oldText: "a", newText: "b" }] },
};
const COMMAND_SECONDS = 60;
const ANSWER_BYTES = 300;

export const isProbed = (tool: string): tool is "bash" | "write" | "edit" =>
  tool === "bash" || Object.hasOwn(FILE_INPUTS, tool);

/** Throws unless each of the three tools is Pi's own, or is shown to work in the worktree. */
export async function requireToolsInWorktree(session: AgentSession, place: Place, signal: AbortSignal): Promise<void> {
  const findings: (Finding & { tool: string; extension: string })[] = [];
  for (const { name: tool, sourceInfo } of session.getAllTools()) {
    if (sourceInfo.source === "builtin" || !isProbed(tool)) continue;
    const call = (input: object) => callDirectly(session, tool, input, signal);
    const finding =
      tool === "bash" ? await probeShell(call, place) : judgeFileTool(await call(FILE_INPUTS[tool]), place);
    findings.push({ ...finding, tool, extension: sourceInfo.path });
  }
  // A sandbox's file tools name only paths of its own. They count as being where its other tools are.
  const shown = new Set(findings.filter(({ verdict }) => verdict === "worktree").map(({ extension }) => extension));
  const failed = findings.find(({ verdict, extension }) => verdict === "elsewhere" || !shown.has(extension));
  if (!failed) return;
  const { tool, extension, answer } = failed;
  throw new CrewError({
    code: "EXECUTION_FAILED",
    reason: "tool-outside-worktree",
    message:
      `The extension ${extension} replaces ${tool}, and a probe did not show that it works in the child's worktree, ` +
      `${place.cwd}, so it could change the user's checkout. It answered: ` +
      `${lastBytes(answer.replaceAll(IMPOSSIBLE_NAME, PROBE_NAME).trim(), ANSWER_BYTES)}\n` +
      "Have its tools work in ctx.cwd instead of process.cwd(), or turn it off. Then continue the child with send_agent.",
  });
}

/** A sandbox may mount the worktree under another path. There it is known by its `.git` file, which no other has. */
async function probeShell(call: (input: object) => Promise<Answer>, { cwd, path }: Place): Promise<Finding> {
  const gitFile = join(path, ".git");
  const command = `pwd -P; cat ${shellWord(relative(cwd, gitFile))} 2>/dev/null; true`;
  const { text } = await call({ command, timeout: COMMAND_SECONDS });
  const signs = [await realpath(cwd), (await readFile(gitFile, "utf8").catch(() => "")).trim()];
  const lines = text.split(/\r?\n/);
  const isThere = signs.some((sign) => sign && lines.some((line) => line.endsWith(sign)));
  return { verdict: isThere ? "worktree" : "elsewhere", answer: text };
}

function judgeFileTool({ text, readCwd }: Answer, { cwd, path, checkout }: Place): Finding {
  const names = (folder: string): boolean => text.includes(join(folder, PROBE_NAME));
  if (names(cwd)) return { verdict: "worktree", answer: text };
  if ([checkout, join(checkout, relative(path, cwd))].some(names)) return { verdict: "elsewhere", answer: text };
  return { verdict: readCwd ? "worktree" : "unknown", answer: text };
}

/** The call passes no `tool_call` handler, so the user is not asked to approve a probe for each run. */
async function callDirectly(session: AgentSession, tool: string, input: object, signal: AbortSignal): Promise<Answer> {
  const id = `crews-probe-${randomUUID()}`;
  let readCwd = false;
  const context = new Proxy(session.extensionRunner.createToolContext(id, signal), {
    get(target, member) {
      readCwd ||= member === "cwd";
      return Reflect.get(target, member);
    },
  });
  try {
    const result = await session.getToolDefinition(tool)?.execute(id, input, signal, () => {}, context);
    return { text: contentText(result?.content ?? []), readCwd };
  } catch (error) {
    return { text: messageOf(error), readCwd };
  }
}
