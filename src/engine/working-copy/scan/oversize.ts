import { type GitPath, isUnder, upwardsFrom } from "../../git/git-path.ts";
import { PathReader } from "../../git/path-list.ts";
import { forEachYielding } from "../../system/async.ts";
import { sizeAt } from "../../system/file-stats.ts";
import type { ScanResult } from "./scan.ts";

const MIB = 2 ** 20;

/** How much untracked content a snapshot takes. */
export const UNTRACKED_LIMITS = { fileBytes: 512 * MIB, bytes: 4096 * MIB, files: 500_000 };

/** An untracked file or folder. */
export type OversizePath = { path: GitPath; bytes: number; files: number };

/** The untracked files and folders to do without, largest first, so that the rest is within the limits. */
export async function findOversize(
  { layout, untrackedStats, cache }: ScanResult,
  fileBytes = UNTRACKED_LIMITS.fileBytes,
): Promise<OversizePath[]> {
  const [untracked, tracked] = [new PathReader(layout.untracked), new PathReader(cache.table)];
  const oversize: OversizePath[] = [];
  let [bytes, files] = [0, 0];
  for (let row = 0; row < untracked.count; row++) {
    const size = sizeAt(untrackedStats, row);
    if (size > fileBytes) oversize.push({ path: untracked.at(row), bytes: size, files: 1 });
    else [bytes, files] = [bytes + size, files + 1];
  }
  const withinLimits = (): boolean => bytes <= UNTRACKED_LIMITS.bytes && files <= UNTRACKED_LIMITS.files;
  if (withinLimits()) return oversize.sort((a, b) => b.bytes - a.bytes);

  // Each file counts towards the outermost folder around it that holds nothing tracked.
  const holdsNothingTracked = (path: GitPath): boolean => !tracked.hasBelow(path);
  const counted = new Set(oversize.map(({ path }) => path));
  const groups: OversizePath[] = [];
  await forEachYielding(Array(untracked.count).keys(), (row) => {
    const path = untracked.at(row);
    if (isUnder(path, counted)) return;
    if (!path.startsWith(`${groups.at(-1)?.path}/`)) {
      groups.push({ path: [...upwardsFrom(path)].findLast(holdsNothingTracked) ?? path, bytes: 0, files: 0 });
    }
    groups[groups.length - 1].bytes += sizeAt(untrackedStats, row);
    groups[groups.length - 1].files++;
  });
  const measure = files > UNTRACKED_LIMITS.files ? "files" : "bytes";
  for (const group of groups.sort((a, b) => b[measure] - a[measure])) {
    if (withinLimits()) break;
    oversize.push(group);
    [bytes, files] = [bytes - group.bytes, files - group.files];
  }
  return oversize;
}
