// The shape of a run's result as a session stores it. Files that load at start-up import only its types.
import * as v from "valibot";
import { type Captured, type Forecast, NAME_PATTERN, OBSTACLES, SHARED_KINDS } from "../engine/startup.ts";
import type { ErrorCode } from "./errors.ts";

/** A child's or an agent's name. It becomes part of a path, so one from a damaged file must not pass. */
export const name = v.pipe(v.string(), v.regex(NAME_PATTERN));
export const count = v.pipe(v.number(), v.integer(), v.minValue(1));
export const amount = v.pipe(v.number(), v.minValue(0));
export const texts = v.array(v.string());
export const paths = v.object({ paths: texts, omitted: amount });

const text = v.string();
const operation = v.picklist(["merge", "rebase", "am", "cherry-pick", "revert", "bisect"]);
const position = v.object({ branch: v.optional(text), head: v.optional(text) });
const fileChanges = v.array(v.object({ path: text, added: v.nullable(amount), removed: v.nullable(amount) }));
const someChanges = v.object({ files: fileChanges, omitted: amount });

const unsettled = v.variant("kind", [
  v.object({ kind: v.literal("worktree-operation"), operation }),
  v.object({ kind: v.literal("worktree-unmerged"), paths }),
  v.object({ kind: v.literal("off-base"), paths }),
]);

const barrier = v.variant("kind", [
  unsettled,
  v.object({ kind: v.literal("unmerged-paths"), paths }),
  v.object({ kind: v.literal("markers-left"), paths }),
  v.object({ kind: v.literal("other-branch"), began: position, now: position }),
  v.object({ kind: v.literal("checkout-operation"), operation, began: position, now: position }),
]);

// The engine's types say what the fields of these two mean. `satisfies` fails the build when one is added there.
const captured = v.object({
  worktreePath: text,
  baseCommit: text,
  commit: text,
  tree: text,
  ref: text,
  patchPath: text,
  changed: paths,
  files: fileChanges,
  summary: v.optional(v.object({ added: someChanges, changed: someChanges, deleted: someChanges })),
  commits: v.array(v.object({ id: text, subject: text })),
  notInPatch: paths,
  keptBytes: v.optional(v.object({ folder: text, paths })),
  takesBack: v.optional(paths),
  leftBase: v.optional(v.object({ filesCommit: text, differing: paths })),
  unsettled: v.optional(unsettled),
  holdsUncommitted: v.optional(v.boolean()),
  buildsOn: v.optional(v.array(v.object({ name, run: count }))),
} satisfies Record<keyof Captured, unknown>);

const forecast = v.object({
  state: v.picklist(["clean", "conflict", "empty"]),
  conflicts: paths,
  conflictsWith: texts,
  rivals: v.optional(v.array(v.object({ address: text, paths }))),
  obstacles: v.optional(v.array(v.object({ kind: v.picklist(OBSTACLES), paths }))),
  barrier: v.optional(barrier),
} satisfies Record<keyof Forecast, unknown>);

const failed = v.object({ error: text });
const sourceChanges = v.union([paths, failed]);

const artifacts = v.object({
  ...captured.entries,
  sourceChanges,
  merge: v.optional(forecast),
  /** Why there is no forecast. */
  mergeError: v.optional(text),
  check: v.optional(
    v.object({
      command: text,
      exitCode: v.nullable(v.number()),
      commit: text,
      /** The lines that say what failed, and the last ones. `outputPath` has all of the output, where that is more. */
      tail: text,
      outputPath: v.optional(text),
      timedOut: v.optional(v.boolean()),
    }),
  ),
  /** What the agent's `setup` command changed. It is part of the patch. */
  setupChanged: v.optional(paths),
  /** Ignored paths that a worktree gets by default, and that the disk had no room for. */
  didNotFit: v.optional(paths),
  /** Only in results of 0.1, which copied no Python environment. */
  skippedEnvironments: v.optional(texts),
  /** The checkout's untracked files that were copied without being stored, since they are private or secret. */
  secrets: v.optional(paths),
  /** The checkout's untracked files that the worktree lacks, since they could not be read or kept changing. */
  leftOut: v.optional(paths),
  /** Untracked repositories inside the checkout, and paths above it, that the worktree lacks. */
  notCopied: v.optional(paths),
});

const reviewed = v.object({
  name,
  /** The owner's latest result when the run began. */
  commit: text,
  /** Where the worktree differed from that commit when the run ended, apart from `left`. */
  changed: paths,
  /** What changed during the run of a child that may not write. The last such child to end moves it to `patchPath`. */
  left: v.optional(v.object({ paths, patchPath: v.optional(text) })),
  /** The owner's next result, which holds the changes of a child that may write. */
  saved: v.optional(v.object({ run: count, commit: text, patchPath: text })),
});

const anyChange = {
  name: text,
  how: v.picklist(["added", "changed", "deleted"]),
  byChild: v.boolean(),
  state: v.picklist(["stands", "put-back", "changed-again", "lost"]),
};
const objectId = v.pipe(text, v.hexadecimal());

/** The engine's `SharedReport`. `more.file` has the whole list where `changes` holds only its start. */
const shared = v.object({
  gitDir: text,
  worktreePath: v.optional(text),
  changes: v.array(
    v.variant("kind", [
      v.object({
        ...anyChange,
        kind: v.picklist(["branch", "tag"]),
        before: v.optional(objectId),
        after: v.optional(objectId),
        holdsUncommitted: v.boolean(),
        checkedOut: v.boolean(),
        renamedFrom: v.optional(text),
      }),
      v.object({ ...anyChange, kind: v.literal("stash"), name: objectId, message: text }),
      v.object({
        ...anyChange,
        kind: v.literal("setting"),
        before: v.array(v.union([text, v.object({ file: text })])),
      }),
      v.object({ ...anyChange, kind: v.literal("hook"), copy: v.optional(text) }),
      v.object({ ...anyChange, kind: v.literal("shallow") }),
    ]),
  ),
  more: v.optional(v.object({ count, file: text })),
  problems: v.array(v.object({ about: v.picklist([...SHARED_KINDS, "everything"]), error: text })),
});

const usage = v.object({
  tokens: v.object({ input: amount, output: amount, cacheRead: amount, cacheWrite: amount, total: amount }),
  cost: amount,
});

export const resultSchema = v.object({
  name,
  agent: name,
  run: count,
  status: v.picklist(["completed", "failed", "cancelled", "timed_out"]),
  text,
  truncated: v.boolean(),
  outputPath: text,
  // A code is only shown, so one that this version does not know does no harm.
  error: v.optional(v.object({ code: v.custom<ErrorCode>((code) => typeof code === "string"), message: text })),
  usage,
  /** How long the child worked, without its waits. */
  workedMs: v.optional(amount),
  artifacts: v.optional(artifacts),
  reviewed: v.optional(reviewed),
  /** Set when the repository's stash changed during the run: its newest commit, or "" if it is now empty. */
  stash: v.optional(text),
  /** What changed in the branches, tags, stash, settings and hooks, which all worktrees share. */
  shared: v.optional(shared),
  /** For a child in the shared folder: the files that changed, and the engine's `KeptSnapshot` or why there is none. */
  sourceChanges: v.optional(sourceChanges),
  snapshot: v.optional(v.union([v.object({ commit: objectId, top: text, holds: paths, lacks: paths }), failed])),
  cancelledBy: v.optional(v.picklist(["parent", "user"])),
  /** The run came near the end of its budget, and was told to wrap up. */
  wrappedUp: v.optional(v.boolean()),
  /** How many of the parent's messages the child never received, because the run was stopped or failed. */
  droppedMessages: v.optional(count),
  /** The same for the messages that the user sent with `/crew tell`. */
  droppedUserMessages: v.optional(count),
  /** How many of the parent's it had not received when Pi closed. The child gets them when it is continued. */
  keptMessages: v.optional(count),
});
export type Result = v.InferOutput<typeof resultSchema>;

export const messageSchema = v.object({ name, run: count, text, important: v.boolean() });
export type Message = v.InferOutput<typeof messageSchema>;
