// Keeps `write` and `edit` inside a child's worktree. It guards against mistakes: `bash` can still write anywhere.

import { readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { type ExtensionAPI, isToolCallEventType } from "@earendil-works/pi-coding-agent";
import type { WorktreePlace } from "../crew/child-port.ts";
import { literalToolPath, resolveToolPath, toolPathSpellings } from "./internals.ts";

export function guardWrites(pi: ExtensionAPI, worktree: WorktreePlace): void {
  pi.on("tool_call", async (event, { cwd }) => {
    if (!isToolCallEventType("write", event) && !isToolCallEventType("edit", event)) return undefined;
    // The tool gets a relative path, so that Pi cannot respell the name of the worktree itself.
    const path = relative(cwd, resolveToolPath(event.input.path, cwd));
    const root = await realpath(worktree.path);
    for (const spelling of toolPathSpellings(path)) {
      const target = await destination(resolve(cwd, spelling));
      if (!isInside(root, target)) return { block: true, reason: await refusal(target, worktree) };
    }
    event.input.path = literalToolPath(path);
    return undefined;
  });
}

export function isInside(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

/** Where a write to `path` would land, though the file, its folders or a link's target may not exist yet. */
async function destination(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
  const folder = await destination(dirname(path));
  const link = await readlink(path).catch(() => undefined);
  if (link === undefined) return join(folder, basename(path));
  // `join` would fold away a `..` that follows another link, though it leads up from where that link points.
  return destination(isAbsolute(link) ? link : folder + sep + link);
}

async function refusal(target: string, worktree: WorktreePlace): Promise<string> {
  const checkout = await destination(worktree.checkout);
  const advice = isInside(checkout, target)
    ? `That is the user's checkout; your copy is ${join(worktree.path, relative(checkout, target))}.`
    : "If the task needs a change there, ask the main agent.";
  return `${target} is outside your worktree, ${worktree.path}. ${advice}`;
}
