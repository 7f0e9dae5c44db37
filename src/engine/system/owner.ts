// Marks a session or a worktree as in use. Each process that uses it keeps a file in one folder, under a common prefix.

import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Holder, messageOf } from "../errors.ts";
import { isGone } from "./file-stats.ts";
import { holderOf, writeProcessFile } from "./process-file.ts";

export type Ownership = { file: string; release(): void };

export function becomeOwner(folder: string, prefix: string): Ownership {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const token = randomUUID();
  const file = join(folder, prefix + token);
  // Written under another name first: a crash must not leave half a file, which would count as an owner for ever.
  const draft = join(folder, `.draft-${token}`);
  try {
    writeProcessFile(draft, token);
    renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
  return { file, release: () => rmSync(file, { force: true }) };
}

/** The owners that are not known to have ended. What cannot be read counts as one. `sweep` deletes the others' files. */
export function ownersOf(folder: string, prefix: string, { sweep = false } = {}): Holder[] {
  try {
    const files = readdirSync(folder).flatMap((name) => (name.startsWith(prefix) ? join(folder, name) : []));
    return files.flatMap((file) => {
      const holder = holderOf(file);
      if (!holder && sweep) rmSync(file, { force: true });
      return holder ?? [];
    });
  } catch (error) {
    return isGone(error) ? [] : [{ file: folder, state: "unreadable", why: messageOf(error) }];
  }
}
