// The shape of the crew's records in the parent's session. A session file can be edited or damaged, and names from it
// become paths, so a record is checked before it is used.
import * as v from "valibot";
import { amount, count, messageSchema, name, paths, resultSchema, texts } from "../contract/result-schema.ts";
import { ENDINGS } from "../engine/index.ts";

const text = v.string();
const objectId = v.pipe(text, v.regex(/^[0-9a-f]{40,64}$/));
const projectFolderName = v.pipe(text, v.regex(/^--[^/\\]*--$/));

/** What is fixed when a child is admitted. */
const childDefinition = v.object({
  agent: name,
  task: text,
  /** The agent's instructions. */
  role: text,
  profile: v.object({
    model: v.object({ provider: text, id: text }),
    thinkingLevel: text,
    /** Names or patterns, without the child's own two tools. */
    tools: texts,
    /** Whether `tools` came from the agent's file, so that a missing one is an error. */
    toolsRequired: v.boolean(),
  }),
  workplace: v.variant("kind", [
    v.object({ kind: v.literal("shared") }),
    v.object({
      kind: v.literal("own"),
      includes: v.optional(texts),
      setup: v.optional(text),
      check: v.optional(text),
      /** The result that the child starts on. */
      from: v.optional(v.object({ name, run: count })),
    }),
    v.object({ kind: v.literal("target"), owner: name }),
  ]),
});

/** What changes over a child's life. */
export const childStateSchema = v.object({
  /** The latest run that was admitted. */
  run: count,
  budgetMinutes: count,
  setUp: v.boolean(),
  /** The question that waits for the parent's answer. */
  question: v.nullable(text),
  /** The result that `check` was started on, until the run has ended. */
  checkedCommit: v.optional(objectId),
  /** The worktree's tree from before the `target` children that may not write, while any of them is at work. */
  treeBeforeReview: v.nullish(objectId),
  /** The base that a refresh began on, until its outcome is on record. */
  refreshingFrom: v.nullish(objectId),
  /** What came of the refreshes that the child has not read about. */
  unreadRefresh: v.nullish(v.object({ baseCommit: text, conflicts: paths, unmarked: paths, rejected: paths })),
});

const record = <const Kind extends string, Entries extends v.ObjectEntries>(kind: Kind, entries: Entries) =>
  v.object({ kind: v.literal(kind), name, ...entries });

export const recordSchema = v.variant("kind", [
  record("admitted", { project: projectFolderName, charter: childDefinition, budgetMinutes: count }),
  record("changed", { facts: v.partial(childStateSchema) }),
  // Without `from`, the sender is the parent.
  record("mailed", { text, from: v.optional(v.literal("user")) }),
  // What was mailed so far has been handed to the child, or dropped.
  record("emptied", {}),
  record("said", { message: messageSchema }),
  record("ended", {
    result: resultSchema,
    workedMs: amount,
    /** The tree that the `check` command ran on. */
    checkedTree: v.optional(text),
    /** The tree that a `target` child found in the worktree. */
    examinedTree: v.optional(text),
    /** The first lines of its whole report, of which the result may hold only the start. */
    firstLines: v.optional(texts),
  }),
  // A `target` child's changes became this child's next result.
  record("amended", { result: resultSchema, ending: v.optional(v.object({ by: name, how: v.picklist(ENDINGS) })) }),
  // The user did something to the child, which `text` tells the parent.
  record("acted", { id: text, text }),
]);
