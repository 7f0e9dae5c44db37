// Lets a watch on the checkout tell the engine's own applies and undos from everyone else's writes.
import type { GitPath } from "../../git/git-path.ts";
import type { FileStat } from "../../system/file-stats.ts";

/** The top of a working tree, and the lists in which its open watches want each write noted. */
export type Destination = { top: string; ownWrites: ReadonlySet<OwnWrites> };

type Write = { before: FileStat; after: FileStat };

/** The files that the engine has written in one working tree while a watch was open. */
export class OwnWrites {
  readonly #byPath = new Map<GitPath, Write[]>();

  note(path: GitPath, write: Write): void {
    this.#byPath.set(path, [...(this.#byPath.get(path) ?? []), write]);
  }

  /** Whether these writes alone lead from one state of a file to the other. */
  explain(path: GitPath, { before, after }: Write, same: (a: FileStat, b: FileStat) => boolean): boolean {
    let reached = before;
    for (const write of this.#byPath.get(path) ?? []) {
      if (same(write.before, reached)) reached = write.after;
      if (same(reached, after)) return true;
    }
    return false;
  }
}
