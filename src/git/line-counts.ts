// The lines that a patch adds and removes. `--numstat` would be a second process, and a second diff of each file.
import { constants } from "node:fs";
import type { FileChange } from "../contract/worktrees.ts";
import { toText } from "./git-path.ts";
import type { Change } from "./objects.ts";

type Section = { added: number; removed: number; body?: "lines" | "binary" };

/** No line of a binary patch holds a space, and each line of a hunk starts with a sign. */
const LINE_START = /\n(diff |GIT |[-+@])/g;
const LONGEST_START = "\ndiff ".length;

export class LineCounter {
  readonly #sections: Section[] = [];
  #openLine = "\n";

  add(chunk: Buffer): void {
    const text = this.#openLine + chunk.toString("latin1");
    const lastBreak = text.lastIndexOf("\n");
    this.#openLine = text.slice(lastBreak, lastBreak + LONGEST_START);
    for (const [, start] of text.slice(0, lastBreak).matchAll(LINE_START)) {
      const section = this.#sections[this.#sections.length - 1];
      if (start === "diff ") this.#sections.push({ added: 0, removed: 0 });
      else if (start === "GIT ") section.body = "binary";
      else if (start === "@") section.body = "lines";
      else if (section.body === "lines") section[start === "+" ? "added" : "removed"]++;
    }
  }

  /** `changes` are all that the patch holds. */
  countsOf(changes: Change[]): FileChange[] {
    let next = 0;
    return changes
      .toSorted((a, b) => (a.path < b.path ? -1 : 1))
      .map(({ path, before, after }) => {
        // Git writes a change of kind, such as from a file to a link, as a deletion and a creation.
        const first = next;
        next += before && after && (before.mode ^ after.mode) & constants.S_IFMT ? 2 : 1;
        const sections = this.#sections.slice(first, next);
        const binary = sections.some(({ body }) => body === "binary");
        const sum = (side: "added" | "removed"): number | null =>
          binary ? null : sections.reduce((lines, section) => lines + section[side], 0);
        return { path: toText(path), added: sum("added"), removed: sum("removed") };
      });
  }
}
