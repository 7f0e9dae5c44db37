import { CrewError, messageOf } from "../contract/errors.ts";

/** Says what was being done when git or the file system failed. A cancel, and an error that explains itself, pass as they are. */
export function asWorkspaceError(cause: unknown, whatFailed: string, signal?: AbortSignal): unknown {
  if (signal?.aborted) return signal.reason;
  if (cause instanceof CrewError && cause.reason !== "git-failed") return cause;
  // Git does not always pass on why a write failed.
  const full = /ENOSPC|EDQUOT|No space left|write failure|couldn't write|unable to write file/.test(messageOf(cause));
  const message = `${whatFailed}: ${messageOf(cause).replace(/\.$/, "")}. ${full ? "Free some disk space" : "Fix that"}, then try again.`;
  return new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: full ? "disk-full" : "engine-failed", message, cause });
}
