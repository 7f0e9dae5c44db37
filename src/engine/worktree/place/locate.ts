// Finds a child's worktree. Its record names the folder, and the `.git` file in that folder names the child's own entry
// under `.git/worktrees`. A folder's name alone proves nothing: the user or a later child may have taken it.
import { hash, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { WorktreeId } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { peekRecord } from "../../results/worktree-record.ts";
import { besideCheckout, childFolder, placeAt, placeInRecords, projectOf, type WorktreePlace } from "../../storage.ts";
import { exists, isFile, isFolder, statOf } from "../../system/file-stats.ts";

const entryPrefix = ({ sessionId, name }: WorktreeId): string => `${name}-${hash("sha1", sessionId).slice(0, 8)}-`;

/** A name for a worktree's entry that no other worktree ever gets, and by which it is found if its record is lost. */
export const newRegistration = (id: WorktreeId): string => entryPrefix(id) + randomBytes(3).toString("hex");

/** The path with the links above it resolved, as git records it. A link in its own place is not followed. */
export function withRealParent(path: string): string {
  return existsSync(dirname(path)) ? join(realpathSync(dirname(path)), basename(path)) : path;
}

/** The path that a `.git`, `gitdir` or `commondir` file holds. */
export function pointerIn(file: string): string | undefined {
  if (!isFile(statOf(file).mode)) return undefined;
  const target = readFileSync(file, "utf8")
    .replace(/^gitdir: /, "")
    .trimEnd();
  return target ? withRealParent(resolve(dirname(file), target)) : undefined;
}

const namesIn = (folder: string): string[] => (isFolder(statOf(folder).mode) ? readdirSync(folder) : []);

/** The git directories of a repository's linked worktrees. */
export function entriesOf(commonDir: string): string[] {
  const list = join(commonDir, "worktrees");
  return namesIn(list).map((name) => join(list, name));
}

/** The folder that git has on record for an entry. */
export function folderOfEntry(gitDir: string): string | undefined {
  const gitFile = pointerIn(join(gitDir, "gitdir"));
  return gitFile && dirname(gitFile);
}

export const belongsTo = (folder: string, registration: string): boolean =>
  basename(pointerIn(join(folder, ".git")) ?? "") === registration;

/** The top of the checkout around a folder, and its entries. Lists of worktrees cannot wait for a git process. */
function checkoutAround(folder: string): { top: string; entries: string[] } {
  const top = existsSync(folder) ? realpathSync(folder) : folder;
  const dotGit = join(top, ".git");
  if (!exists(dotGit) && top !== dirname(top)) return checkoutAround(dirname(top));
  const gitDir = pointerIn(dotGit) ?? dotGit;
  return { top, entries: entriesOf(pointerIn(join(gitDir, "commondir")) ?? gitDir) };
}

/** Where the worktree lies now, or would lie if its folder were not gone. It writes nothing. */
export function placeOf(child: WorktreeContext): WorktreePlace {
  const record = peekRecord(child);
  const inRecords = placeInRecords(child);
  const recorded = record?.path && record.registration ? placeAt(record.path, record.registration) : undefined;
  try {
    if (!recorded) return record || exists(inRecords.path) ? inRecords : (placeByEntry(child) ?? inRecords);
    if (belongsTo(recorded.path, recorded.registration)) return recorded;
    const removed = record?.state === "removed";
    const found = removed ? undefined : placeAfterMove(child, recorded);
    const taken = exists(removed ? recorded.path : join(recorded.path, ".git"));
    // A folder that someone else has taken since is no longer the child's concern.
    return found ?? (taken ? { ...recorded, path: inRecords.path } : recorded);
  } catch {
    // Whatever then uses the folder says why it cannot be read.
    return recorded ?? inRecords;
  }
}

export const worktreePath = (child: WorktreeContext): string => placeOf(child).path;

/** Where the worktrees lie, or lay, of all children whose records are in the same project folder as this one's. */
export function worktreePathsOfProject(child: WorktreeContext): string[] {
  const project = projectOf(child);
  return namesIn(project)
    .flatMap((sessionId) => namesIn(join(project, sessionId)).map((name) => childFolder(project, { sessionId, name })))
    .flatMap((other) => (peekRecord(other) ? worktreePath({ ...child, ...other }) : []));
}

function placeByEntry(child: WorktreeContext): WorktreePlace | undefined {
  const { entries } = checkoutAround(child.checkout.folder);
  const [entry, rival] = entries.filter((gitDir) => basename(gitDir).startsWith(entryPrefix(child)));
  const path = entry && !rival && folderOfEntry(entry);
  return path ? placeAt(path, basename(entry)) : undefined;
}

/** After `git worktree move`, or a move of the project together with the folder beside it, renamed or not. */
function placeAfterMove(
  child: WorktreeContext,
  { path, registration }: Required<WorktreePlace>,
): WorktreePlace | undefined {
  const { top, entries } = checkoutAround(child.checkout.folder);
  const entry = entries.find((gitDir) => basename(gitDir) === registration);
  const registered = entry && folderOfEntry(entry);
  const roots = [dirname(path), join(dirname(top), basename(dirname(path))), besideCheckout(top)];
  const found = [registered ?? path, ...roots.map((root) => join(root, basename(path)))]
    .map((candidate) => placeAt(candidate, registration))
    .find((place) => belongsTo(place.path, registration) || exists(place.aside));
  return found ?? (registered ? placeAt(registered, registration) : undefined);
}
