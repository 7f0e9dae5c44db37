// The folder of a spare, and the record by which it is found after its process has died: a link to the enclosing folder,
// and an owner file.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { spareIn } from "../../storage.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { isLink, statOf } from "../../system/file-stats.ts";
import { becomeOwner, ownersOf } from "../../system/owner.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import { makeRoot, removeRootIfUnused } from "./root.ts";

/** Deletes two folders, also where a child has left read-only ones in them, and then the record. */
const DELETE = 'for f in "$1" "$2"; do rm -rf "$f" || { chmod -R u+rwx "$f"; rm -rf "$f"; } || exit; done; rm -f "$3"';

export class SpareFolder {
  /** The folder that encloses it and the worktrees. A rename from one to the other stays on one disk. */
  readonly root: string;
  readonly path: string;
  readonly #id: string;
  readonly #records: string;
  readonly #release: () => void;

  static make(records: string, root: string): SpareFolder {
    const id = randomUUID();
    const { release } = becomeOwner(records, `${id}.`);
    symlinkSync(root, join(records, id));
    crashPoint("spare:recorded");
    const folder = new SpareFolder(records, id, release);
    makeRoot(root);
    mkdirSync(folder.path, { mode: 0o700 });
    return folder;
  }

  /** Starts to delete the spares of all processes that have ended. */
  static sweep(records: string): void {
    for (const id of new Set(readdirSync(records).map((name) => name.split(".")[0]))) {
      const isLeft = id !== "" && ownersOf(records, `${id}.`, { sweep: true }).length === 0;
      if (isLeft && isLink(statOf(join(records, id)).mode)) new SpareFolder(records, id, () => {}).deleteDetached();
    }
  }

  private constructor(records: string, id: string, release: () => void) {
    this.root = readlinkSync(join(records, id));
    this.path = spareIn(this.root, id);
    this.#id = id;
    this.#records = records;
    this.#release = release;
  }

  /** After a failure the record stays, and the next start tries again. */
  async delete(options?: { background: boolean }): Promise<void> {
    try {
      await deleteFolder(this.path, options);
      removeRootIfUnused(this.root);
      rmSync(join(this.#records, this.#id), { force: true });
    } catch {}
    this.#release();
  }

  /** Leaves the delete to a process that outlives this one. The folder first leaves the enclosing one, which can then go. */
  deleteDetached(): void {
    const outside = spareIn(dirname(this.root), this.#id);
    try {
      renameSync(this.path, outside);
    } catch {
      // It is deleted where it is.
    }
    removeRootIfUnused(this.root);
    const args = ["-c", DELETE, "sh", this.path, outside, join(this.#records, this.#id)];
    spawn("/bin/sh", args, { cwd: "/", detached: true, stdio: "ignore" })
      .on("error", () => {})
      .unref();
    this.#release();
  }
}
