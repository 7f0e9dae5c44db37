import { CrewError } from "../../../contract/errors.ts";
import { listPaths, type Paths } from "../../../contract/paths.ts";
import { type GitPath, toText } from "../../git/git-path.ts";

export const listGitPaths = (paths: GitPath[]): Paths => listPaths(paths.map(toText));

/** An error for paths that keep an apply or a refresh from starting. */
export function refusal(reason: string, cause: string, paths: GitPath[], next: string): CrewError {
  const { paths: shown, omitted } = listGitPaths(paths);
  const list = shown.map((path) => JSON.stringify(path)).join(", ") + (omitted > 0 ? ` and ${omitted} more` : "");
  return new CrewError({
    code: "WORKSPACE_DIRTY",
    reason,
    message: `Nothing was written: ${cause} (${list}). ${next}`,
  });
}
