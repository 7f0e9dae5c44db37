// Lets a watch on the checkout tell this process's own applies and undos from everyone else's writes.
import type { GitPath } from "../../git/git-path.ts";
import type { FileStat } from "../../system/file-stats.ts";
import { processWide } from "../../system/process-wide.ts";

type Write = { before: FileStat; after: FileStat };

/** The files that the engine has written in one working tree since this was made, and until `close()`. */
export class OwnWrites {
  static readonly #open = processWide("own-writes", () => new Set<OwnWrites>());
  readonly top: string;
  readonly byPath = new Map<GitPath, Write[]>();

  /** `look` is called only if someone is listening. */
  static note(top: string, path: GitPath, before: FileStat, look: () => FileStat): void {
    for (const { byPath } of OwnWrites.#open.values().filter((open) => open.top === top))
      byPath.set(path, [...(byPath.get(path) ?? []), { before, after: look() }]);
  }

  constructor(top: string) {
    this.top = top;
    OwnWrites.#open.add(this);
  }

  close(): void {
    OwnWrites.#open.delete(this);
  }

  /** Whether these writes alone lead from one state of a file to the other. */
  explain(path: GitPath, { before, after }: Write, same: (a: FileStat, b: FileStat) => boolean): boolean {
    let reached = before;
    for (const write of this.byPath.get(path) ?? []) {
      if (same(write.before, reached)) reached = write.after;
      if (same(reached, after)) return true;
    }
    return false;
  }
}
