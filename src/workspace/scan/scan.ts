// One scan serves the snapshot, the watch on the checkout, the capture and the proof. It reads no file's content.
import { join } from "node:path";
import PQueue from "p-queue";
import { withIgnoreRules } from "../../git/check-ignore.ts";
import { isOn, userRuleFiles } from "../../git/config.ts";
import { diffIndex } from "../../git/diff.ts";
import { type EntryTable, entryAt, SKIP_WORKTREE } from "../../git/entry-table.ts";
import { type GitPath, isUnder, nameOf, upwardsFrom } from "../../git/git-path.ts";
import { type AbsentRules, indexPath, readIndex, withRulesIndex } from "../../git/index-file.ts";
import { type CommitId, EMPTY_TREE, type Entry } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { allEnded } from "../../system/effort.ts";
import { type FileStat, ROW, rowCount, type StatRows, sameStat, stampOf, statOf } from "../../system/file-stats.ts";
import { Folders, type Layout, statAll } from "./folders.ts";
import { isRuleFile } from "./scan-jobs.ts";

export type Target = {
  repo: Repo;
  /** The commit that changes are told against. */
  reference: CommitId | undefined;
  /** Paths that count as ignored whatever the rules say. */
  alsoIgnored?: ReadonlySet<GitPath>;
  /** No rule hides a file of the reference. Otherwise `git rm --cached` and a new rule would read as its deletion. */
  keepsReference?: boolean;
};

/** What git's index says. */
export type Indexed = {
  table: EntryTable;
  /** The paths where the index differs from the reference, with the reference's entry. */
  staged: ReadonlyMap<GitPath, Entry | undefined>;
};

/** What is remembered of a working tree for as long as its index, its settings and its rules stay the same. */
export type Memory = Indexed & {
  absentRules: AbsentRules;
  folders: Folders;
  /** The stat data of the last reading. */
  seen?: StatRows;
  /** Files that differ from the index, as they were last hashed. */
  hashed: Map<GitPath, { stat: FileStat; entry: Entry }>;
};

export type Reading = Target & {
  memory: Memory;
  layout: Layout;
  /** One row for each of the table, and of `layout.untracked`. */
  trackedStats: StatRows;
  untrackedStats: StatRows;
};

export async function readIndexed({ repo, reference }: Target, signal?: AbortSignal): Promise<Indexed> {
  for (;;) {
    const before = statOf(indexPath(repo));
    const [table, changes] = await allEnded([
      readIndex(repo),
      diffIndex(repo, reference ?? EMPTY_TREE[repo.format], signal),
    ]);
    // Both must have read the same index, and an editor's `git status` may replace it at any moment.
    if (!sameStat(before, statOf(indexPath(repo)))) continue;
    return { table, staged: new Map(changes.map(({ path, before }) => [path, before])) };
  }
}

function absentRulesOf(table: EntryTable): AbsentRules {
  const paths = new PathReader(table);
  const rules = new Map<GitPath, Entry>();
  for (let row = 0; row < table.count; row++) {
    if (table.flags[row] & SKIP_WORKTREE && isRuleFile(nameOf(paths.at(row))))
      rules.set(paths.at(row), entryAt(table, row));
  }
  return rules;
}

/** All that a memory rests on, apart from what lies in the working tree. */
function premisesOf({ repo, reference, alsoIgnored = new Set() }: Target): string {
  const ruleFiles = [
    ...["exclude", "attributes"].map((name) => join(repo.commonDir, "info", name)),
    ...userRuleFiles(repo.config, repo.top),
  ];
  const { ctimeMs, ino, size } = statOf(indexPath(repo));
  return JSON.stringify([reference, [...repo.config], [...alsoIgnored], ctimeMs, ino, size, ruleFiles.map(stampOf)]);
}

/** `since` is a `performance.now()`. Any reading that began then or later will do, so callers can share one. */
export type ReadOptions = { signal?: AbortSignal; since?: number };

export class Scan {
  readonly #turns = new PQueue({ concurrency: 1 });
  #last: { premises: string; began: number; reading: Reading } | undefined;

  read(target: Target, { signal, since = performance.now() }: ReadOptions = {}): Promise<Reading> {
    return this.#turns.add(async () => {
      const [premises, began] = [premisesOf(target), performance.now()];
      const last = this.#last?.premises === premises ? this.#last : undefined;
      if (last && last.began >= since) return last.reading;
      // A scan that fails halfway leaves nothing to trust.
      this.#last = undefined;
      let reading = last && (await look(target, last.reading.memory, signal));
      while (!reading) reading = await look(target, await learn(target, signal), signal);
      this.#last = { premises, began, reading };
      return reading;
    });
  }
}

async function learn(target: Target, signal?: AbortSignal): Promise<Memory> {
  const indexed = await readIndexed(target, signal);
  const composeNames = process.platform === "darwin" && isOn(target.repo.config, "core.precomposeunicode");
  const folders = new Folders(indexed.table, composeNames);
  return { ...indexed, absentRules: absentRulesOf(indexed.table), folders, hashed: new Map() };
}

function look(target: Target, memory: Memory, signal?: AbortSignal): Promise<Reading | undefined> {
  const { repo, alsoIgnored = new Set() } = target;
  const ofReference = target.keepsReference ? [...memory.staged].filter(([, before]) => before) : [];
  const neverIgnored = new Set(ofReference.flatMap(([path]) => [...upwardsFrom(path)]));
  return withRulesIndex(repo, memory.absentRules, (index) =>
    withIgnoreRules(repo, { index, signal }, (gitIgnores) =>
      lookWith(target, memory, signal, async (paths) =>
        (await gitIgnores(paths)).map(
          (ignored, n) => (ignored && !neverIgnored.has(paths[n])) || isUnder(paths[n], alsoIgnored),
        ),
      ),
    ),
  );
}

/** The same working tree in its new place, without asking git: a new name counts as untracked. */
export function lookAgain(reading: Reading, top: string): Promise<Reading | undefined> {
  const ignored = new Set(reading.layout.ignored);
  const target = { ...reading, repo: { ...reading.repo, top } };
  return lookWith(target, reading.memory, undefined, async (paths) => paths.map((path) => ignored.has(path)));
}

/** `undefined` when the rules changed since `memory` was made. */
async function lookWith(
  target: Target,
  memory: Memory,
  signal: AbortSignal | undefined,
  areIgnored: (paths: GitPath[]) => Promise<boolean[]>,
): Promise<Reading | undefined> {
  const root = target.repo.top;
  const listUntracked = async (): Promise<Pick<Reading, "layout" | "untrackedStats"> | undefined> => {
    const layout = await memory.folders.read({ root, areIgnored, signal });
    return layout && { layout, untrackedStats: await statAll(root, layout.untracked, signal) };
  };
  const [listed, rows] = await allEnded([
    listUntracked(),
    statAll(root, memory.table, signal, takeSpare(memory.table.count)),
  ]);
  if (!listed) return undefined;
  // `lstat` finds a file through a folder that became a link, or under another letter case.
  for (const [from, to] of listed.layout.gone) rows.fill(0, from * ROW, to * ROW);
  // The garbage collector does not count shared memory, and would let these megabytes pile up.
  if (memory.seen && bytesIn(rows).equals(bytesIn(memory.seen))) spare = rows;
  else memory.seen = rows;
  return { ...target, ...listed, memory, trackedStats: memory.seen };
}

let spare: StatRows | undefined;

const bytesIn = (rows: StatRows): Buffer => Buffer.from(rows.buffer, rows.byteOffset, rows.byteLength);

function takeSpare(count: number): StatRows | undefined {
  const rows = spare && rowCount(spare) >= count ? spare.subarray(0, count * ROW) : undefined;
  spare = undefined;
  return rows;
}

const KEPT_SCANS = 10;
const scans = new Map<string, Scan>();

/** The scan of a working tree. Only the most recently used are kept, so memory does not grow with their number. */
export function scanOf(top: string): Scan {
  const scan = scans.get(top) ?? new Scan();
  scans.delete(top);
  scans.set(top, scan);
  for (const oldest of [...scans.keys()].slice(0, -KEPT_SCANS)) scans.delete(oldest);
  return scan;
}

export function forgetScan(top: string): void {
  scans.delete(top);
}

export function forgetScans(): void {
  scans.clear();
  spare = undefined;
}
