// A session file can be edited or damaged, and names from it become paths, so a record is checked before it is used.
import { type TProperties, type TSchema, Type } from "typebox";
import { Compile } from "typebox/compile";
import { NAME_PATTERN } from "../contract/limits.ts";
import { ENDINGS } from "../contract/results.ts";
import type { CrewRecord } from "../crew/records.ts";

const text = Type.String();
const texts = Type.Array(text);
const name = Type.String({ pattern: NAME_PATTERN.source });
const count = Type.Integer({ minimum: 1 });
const amount = Type.Number({ minimum: 0 });
const flag = Type.Boolean();
const paths = Type.Object({ paths: texts, omitted: amount });
const objectId = Type.String({ pattern: "^[0-9a-f]{40,64}$" });
const orNull = (schema: TSchema) => Type.Union([schema, Type.Null()]);
const some = (properties: TProperties) => Type.Partial(Type.Object(properties));
const both = (required: TProperties, optional: TProperties) => Type.Intersect([Type.Object(required), some(optional)]);
const variant = (kind: string, required: TProperties, optional: TProperties = {}) =>
  both({ kind: Type.Literal(kind), ...required }, optional);

const charter = Type.Object({
  agent: name,
  task: text,
  role: text,
  profile: Type.Object({
    model: Type.Object({ provider: text, id: text }),
    thinkingLevel: text,
    tools: texts,
    toolsRequired: flag,
  }),
  workplace: Type.Union([
    variant("shared", {}),
    variant("own", { includes: texts }, { setup: text, check: text }),
    variant("target", { owner: name }),
  ]),
});

const artifacts = both(
  {
    worktreePath: text,
    baseCommit: text,
    commit: text,
    tree: text,
    patchPath: text,
    changed: paths,
    files: Type.Array(Type.Object({ path: text })),
    commits: Type.Array(Type.Object({ id: text, subject: text })),
    notInPatch: paths,
    sourceChanges: Type.Union([paths, Type.Object({ error: text })]),
  },
  {
    merge: Type.Object({ state: text, conflicts: paths, conflictsWith: texts }),
    mergeError: text,
    check: Type.Object({ command: text, commit: text, tail: text }),
    setupChanged: paths,
    skippedEnvironments: texts,
  },
);

const result = both(
  {
    name,
    agent: name,
    run: count,
    status: Type.Enum(["completed", "failed", "cancelled", "timed_out"]),
    text,
    outputPath: text,
    usage: Type.Object({ tokens: Type.Object({ total: amount }), cost: amount }),
  },
  {
    error: Type.Object({ code: text, message: text }),
    artifacts,
    reviewed: both(
      { name, commit: text, changed: paths },
      { saved: Type.Object({ run: count, commit: text }), left: both({ paths }, { patchPath: text }) },
    ),
    stash: text,
    keptMessages: count,
    wrappedUp: flag,
  },
);

const facts = some({
  run: count,
  budgetMinutes: count,
  setUp: flag,
  question: orNull(text),
  checkedCommit: objectId,
  treeBeforeReview: orNull(objectId),
  refreshingFrom: orNull(objectId),
  unreadRefresh: orNull(Type.Object({ unmarked: paths, rejected: paths })),
});

const record = Compile(
  Type.Union([
    variant("admitted", { name, project: Type.String({ pattern: "^--[^/\\\\]*--$" }), charter, budgetMinutes: count }),
    variant("changed", { name, facts }),
    variant("mailed", { name, text }),
    variant("emptied", { name }),
    variant("said", { name, message: Type.Object({ name, run: count, text, important: flag }) }),
    variant("ended", { name, result, workedMs: amount }, { checkedTree: text, examinedTree: text, firstLines: texts }),
    variant("amended", { name, result }, { ending: Type.Object({ by: name, how: Type.Enum(ENDINGS) }) }),
    variant("acted", { name, id: text, text }),
  ]),
);

export function isRecord(data: unknown): data is CrewRecord {
  return record.Check(data);
}
