import { writeFile } from "node:fs/promises";
import { devNull } from "node:os";
import { join } from "node:path";
import { withScratch } from "../system/files.ts";
import { runGit } from "./run.ts";

/** `removed` lines from `start` on give way to `added` lines from `newStart` on. Lines count from 0. */
export type Hunk = { start: number; removed: number; newStart: number; added: number };

const HUNK_HEADER = /(?<=\n)@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/g;
const EXACT_HUNKS = ["--unified=0", "--inter-hunk-context=0", "--text", "--no-color", "--no-ext-diff", "--no-textconv"];

/** Compares two texts that have one character per byte. They enter no repository. */
export function diffTexts(before: string, after: string): Promise<Hunk[]> {
  return withScratch(async (top) => {
    for (const [name, text] of Object.entries({ before, after })) await writeFile(join(top, name), text, "latin1");
    const { stdout } = await runGit(
      { top, gitDir: devNull },
      ["diff", "--no-index", ...EXACT_HUNKS, "before", "after"],
      {
        expectedExits: [0, 1],
        config: { "core.autocrlf": "false", "core.attributesFile": devNull },
      },
    );
    return [...stdout.toString("latin1").matchAll(HUNK_HEADER)].map((header) => {
      const [line, removed, newLine, added] = header.slice(1).map((count) => Number(count ?? 1));
      // Git names an empty range by the line before it.
      return { start: line - Math.sign(removed), removed, newStart: newLine - Math.sign(added), added };
    });
  });
}
