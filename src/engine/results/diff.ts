import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { linesOf } from "../git/apply-patch.ts";
import { writePatch } from "../git/diff.ts";
import { toText } from "../git/git-path.ts";
import type { ResultDiff } from "../outcomes.ts";
import { keptFolder, patchPath, patchSoFarPath } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { withScratch } from "../system/files.ts";
import { isOnBase, readCheckpoints } from "./checkpoint-log.ts";
import type { WorktreeContext } from "./context.ts";
import { keptByAll } from "./kept-files.ts";
import { latestResult } from "./latest-result.ts";
import { openCheckoutOf, patchDamaged } from "./pending.ts";
import { savePatch } from "./result-files.ts";
import { readRecord } from "./worktree-record.ts";

const SHOWN_CHARACTERS = 2 * 1024 * 1024;
/** Bounds the time, and the memory that one endless line could take. */
const READ_BYTES = 64 * 1024 * 1024;

/** The latest result's patch for reading, after a line for each file with bytes that the patch lacks. */
export async function resultDiff(child: WorktreeContext): Promise<Omit<ResultDiff, "unfinished">> {
  const { run, base, commit } = await latestResult(child);
  const file = patchPath(child, run);
  const kept = (await keptByAll(child, [{ run }])).files.map(
    ({ path }) =>
      `Git filters or converts ${JSON.stringify(toText(path))}. Its exact bytes are in ${keptFolder(child, run)}\n`,
  );
  if (exists(file)) return { run, patchPath: file, ...(await readable(file, kept.join(""))) };
  const repo = await openCheckoutOf(child);
  return withScratch(async (scratch) => {
    const rebuilt = join(scratch, "patch");
    const output = await open(rebuilt, "wx");
    try {
      await writePatch(repo, base, commit, output.fd);
    } catch {
      throw patchDamaged(child, run);
    } finally {
      await output.close();
    }
    return { run, patchPath: file, ...(await readable(rebuilt, kept.join(""))) };
  });
}

/** The patch of the latest checkpoint, unless there is a later result. */
export async function diffSoFar(child: WorktreeContext): Promise<ResultDiff | undefined> {
  const [record, checkpoints] = await Promise.all([readRecord(child), readCheckpoints(child)]);
  const [latest, afterRun] = [checkpoints.at(-1), record?.results.at(-1)?.run ?? 0];
  if (!record || !latest?.steps.length || latest.afterRun !== afterRun || !isOnBase(latest, record)) return undefined;
  const file = patchSoFarPath(child);
  await savePatch(await openCheckoutOf(child), file, latest.base, latest.work);
  return { run: afterRun + 1, patchPath: file, ...(await readable(file, "")), unfinished: [], soFar: true };
}

async function readable(file: string, preface: string): Promise<Pick<ResultDiff, "text" | "truncated">> {
  const input = createReadStream(file, { end: READ_BYTES, encoding: "utf8" });
  let text = preface;
  let inBinary = false;
  try {
    for await (const line of linesOf(input)) {
      if (line.startsWith("diff --git ")) inBinary = false;
      if (inBinary || line.startsWith("index ")) continue;
      inBinary = line === "GIT binary patch";
      text += inBinary ? "Binary file changed\n" : `${line}\n`;
      if (text.length > SHOWN_CHARACTERS) return { text: text.slice(0, SHOWN_CHARACTERS), truncated: true };
    }
    return { text, truncated: input.bytesRead > READ_BYTES };
  } finally {
    input.destroy();
  }
}
