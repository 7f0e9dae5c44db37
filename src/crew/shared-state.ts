// The part of a result that says what changed in the branches, tags, stash, settings and hooks.
import { join } from "node:path";
import type { Result } from "../contract/results.ts";
import { LISTED_PATHS, type SharedStateWatch, writeWhole } from "../engine/index.ts";
import { errorText } from "../text/failures.ts";
import { sharedStateLines } from "../text/shared-state.ts";
import type { Child } from "./child.ts";

/** Ends the watch, and never rejects. A long list goes into a file, and the result holds its start. */
export async function finishSharedState(
  child: Child,
  watch: SharedStateWatch | undefined,
): Promise<Pick<Result, "shared">> {
  const shared = await watch?.finish();
  if (!shared) return {};
  const count = shared.changes.length - LISTED_PATHS;
  if (count <= 0) return { shared };
  const file = join(child.worktree.results.folderOf(child.state.run), "shared.md");
  const start = { ...shared, changes: shared.changes.slice(0, LISTED_PATHS) };
  return writeWhole(file, `${sharedStateLines(shared).join("\n")}\n`).then(
    () => ({ shared: { ...start, more: { count, file } } }),
    (error) => ({
      shared: { ...start, problems: [...shared.problems, { about: "everything", error: errorText(error) }] },
    }),
  );
}
