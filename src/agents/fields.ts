// The settings of an agent, and what each accepts.
import { posix } from "node:path";
import { LIMITS } from "../contract/limits.ts";
import { choiceRule, type FieldRules, listRule, readValue, textRule, wholeNumberRule } from "./field-rules.ts";

const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
const BUILT_IN_TOOLS = ["read", "bash", "edit", "write", "grep", "find", "ls"];

/** What an agent file can set. `tools`, `model` and `thinkingLevel` are the parent's where they are not set. */
export type AgentSettings = {
  description?: string;
  tools?: string[];
  model?: string;
  thinkingLevel?: (typeof THINKING_LEVELS)[number];
  isolation?: "worktree";
  budgetMinutes?: number;
  /** These three apply only with `isolation`. */
  worktreeIncludes?: string[];
  setup?: string;
  check?: string;
};

const command = { ...textRule("a shell command, as one piece of text", (text) => text), typoEdits: 1 };

export const AGENT_RULES: FieldRules<AgentSettings & { name?: string }> = {
  name: textRule("the file's name", (text) => text),
  description: textRule("a line of text, in quotes if it starts with a bracket", (text) => text.replace(/\s+/g, " ")),
  tools: {
    ...listRule('tool names or patterns, as in "read, bash"; "+name" and "-name" do not work here', readTool),
    typoEdits: 1,
  },
  model: textRule('"provider/model-id" or "model-id"', (text) => (/[\r\n]/.test(text) ? undefined : text)),
  thinkingLevel: { ...choiceRule(THINKING_LEVELS), typoEdits: 2 },
  isolation: { ...choiceRule(["worktree"], '"worktree", or null for the shared folder'), typoEdits: 2 },
  budgetMinutes: { ...wholeNumberRule(LIMITS.maxBudgetMinutes), typoEdits: 2 },
  worktreeIncludes: {
    ...listRule(
      'paths inside the repository, relative to its top, written with "/" and without ".." or ".git"',
      readInclude,
    ),
    typoEdits: 2,
  },
  setup: command,
  check: command,
};

function readTool(name: string): string | undefined {
  if (/^[+-]|[\s,;]/.test(name)) return undefined;
  return BUILT_IN_TOOLS.find((builtIn) => builtIn === name.toLowerCase()) ?? name;
}

function readInclude(entry: string): string | undefined {
  // Each choice of a glob's braces counts, so that "{..,a}/x" is caught too.
  const isAbsolute = /^(~\/|~$|[a-z]:\/)|(^|[{,])\//i.test(entry);
  const leaves = entry.split(/[/{},]/).some((part) => part === ".." || part.toLowerCase() === ".git");
  const path = posix.normalize(entry).replace(/\/$/, "");
  return isAbsolute || leaves || path === "." || /[\\\p{Cc}]/u.test(entry) ? undefined : path;
}

/** Why this text cannot be saved in the field, if it cannot. Empty text clears a field. */
export function valueProblem(field: keyof AgentSettings, typed: string): string | undefined {
  const rule = AGENT_RULES[field];
  return readValue<unknown>(rule, typed) === undefined ? `Expected ${rule.expected}.` : undefined;
}
