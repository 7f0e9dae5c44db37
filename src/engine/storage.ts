// Every path and ref name of the records is built here.
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { WorktreeId } from "./outcomes.ts";

/** Agents and children share one rule, so that a name is always safe as a folder and in a ref. */
export const NAME_PATTERN = /^[a-z0-9][a-z0-9_-]{0,63}$/;

/** A session id that is safe in the same two places. */
export const SESSION_PATTERN = /^(?!.*\.lock$)[\w-]+(\.[\w-]+)*$/;

/** A child, and the folder of its records: `<records>/<project>/<session id>/<name>`. */
export type ChildFolder = WorktreeId & { folder: string };

export const expandHome = (path: string): string => path.replace(/^~(?=\/|$)/, () => homedir());

export const defaultAgentDir = (): string => resolve(expandHome(process.env.PI_CODING_AGENT_DIR || "~/.pi/agent"));

/** The folder around the records of all projects. */
const recordsFolder = (agentDir: string): string => join(agentDir, "crews");

/** A project's records are named after the folder that was worked in, as the agent's own sessions are. */
export function projectName(folder: string): string {
  const path = resolve(folder).replace(/^[/\\]/, "");
  return `--${path.replace(/[/\\:]/g, "-")}--`;
}

export const projectFolder = (agentDir: string, project: string): string => join(recordsFolder(agentDir), project);
export const locksFolder = (agentDir: string): string => join(recordsFolder(agentDir), ".locks");
export const sparesFolder = (agentDir: string): string => join(recordsFolder(agentDir), ".spares");
export const applyingFolder = (project: string): string => join(project, ".applying");

export function childFolder(project: string, { sessionId, name }: WorktreeId): ChildFolder {
  return { sessionId, name, folder: join(project, sessionId, name) };
}

export const sessionFolderOf = ({ folder }: ChildFolder): string => dirname(folder);
export const projectOf = ({ folder }: ChildFolder): string => dirname(dirname(folder));

export const runsFolder = (child: ChildFolder): string => join(child.folder, "runs");
export const runFolder = (child: ChildFolder, run: number): string => join(runsFolder(child), String(run));
export const patchPath = (child: ChildFolder, run: number): string => join(runFolder(child, run), "changes.patch");
export const bundlePath = (child: ChildFolder, run: number): string => join(runFolder(child, run), "commits.bundle");
/** What is known of a worktree's checkpoints. It goes with the worktree. */
export const stepsFolder = (child: ChildFolder): string => join(child.folder, "steps");
export const checkpointLogPath = (child: ChildFolder): string => join(stepsFolder(child), "checkpoints.jsonl");
export const patchSoFarPath = (child: ChildFolder): string => join(stepsFolder(child), "so-far.patch");
export const rewindFolder = (child: ChildFolder): string => join(stepsFolder(child), "rewind");

/** A result by its number, or a checkpoint by its commit. */
export type Keeper = number | string;
/** The files of a result or a checkpoint that its commit does not give back byte for byte, and the list of them. */
export const keptFolder = (child: ChildFolder, keeper: Keeper): string =>
  join(typeof keeper === "number" ? runFolder(child, keeper) : join(stepsFolder(child), keeper), "files");
export const keptListPath = (child: ChildFolder, keeper: Keeper): string => `${keptFolder(child, keeper)}.json`;
export const undonePatchPath = (child: ChildFolder, run: number, tree: string): string =>
  join(runFolder(child, run), `undone-${tree.slice(0, 12)}.patch`);
/** The changes to shared state that a run has made so far, and the old hooks and settings that it replaced. */
export const sharedChangesPath = (child: ChildFolder, run: number): string =>
  join(runFolder(child, run), "shared.json");
export const replacedFolder = (child: ChildFolder, run: number): string => join(runFolder(child, run), "replaced");
export const worktreeRecordPath = (child: ChildFolder): string => join(child.folder, "worktree.json");
export const leftoversFolder = (child: ChildFolder): string => join(child.folder, "leftovers");
/** Where leftovers from another disk are copied to, before each is renamed into `leftovers/`. */
export const arrivingFolder = (child: ChildFolder): string => join(child.folder, "leftovers.arriving");
/** Holds the empty folder that git is given while it makes the worktree's entry. */
export const registeringFolder = (child: ChildFolder): string => join(child.folder, "registering");
export const applyRecordPath = (child: ChildFolder): string => join(child.folder, "applied.json");
/** The journal of a child's nth apply. Its copies stay for the undo. */
export const appliedFolder = (child: ChildFolder, n: number): string => join(child.folder, "applied", String(n));
export const absorbedPatchPath = (child: ChildFolder, base: string): string =>
  join(child.folder, "applied", `in-base-${base.slice(0, 12)}.patch`);
/** The journal of a refresh or a restore, while that runs. */
export const refreshingFolder = (child: ChildFolder): string => join(child.folder, "refreshing");

/** The checkout's part in the names of its worktrees. It is cut so that each fits in a folder name. */
export const folderName = (top: string): string => [...basename(top)].slice(0, 40).join("") || "root";
export const besideCheckout = (top: string): string => join(dirname(top), `${folderName(top)}.worktrees`);
/** The folder for worktrees that cannot lie beside their checkout. A hidden one would break many projects' tests. */
export const ROOT_IN_HOME = "pi-crews";

export type WorktreePlace = {
  path: string;
  /** Where it lies while its removal can still be undone. */
  aside: string;
  /** Where it lies after its removal, until it has been deleted. */
  trash: string;
  /** The enclosing folder, and the name of its entry under `.git/worktrees`. Unset for one that lies in its records. */
  root?: string;
  registration?: string;
};

/** The other two folders lie beside it, so that a rename reaches them. */
export function placeAt(path: string, registration: string): Required<WorktreePlace> {
  const root = dirname(path);
  const hidden = join(root, `.${registration}`);
  return { path, aside: `${hidden}.removing`, trash: `${hidden}.trash`, root, registration };
}

export const spareIn = (root: string, id: string): string => join(root, `.pi-crews-spare-${id}`);

/** The place of a worktree from format version 1. */
export function placeInRecords({ folder }: ChildFolder): WorktreePlace {
  const path = join(folder, "worktree");
  return { path, aside: `${path}.removing`, trash: `${path}.trash` };
}

/** The results that a child started on. A session has them in one folder, which a session without stacks lacks. */
export const stacksFolder = (child: ChildFolder): string => join(sessionFolderOf(child), ".stacks");
export const stackPath = (child: ChildFolder): string => join(stacksFolder(child), `${child.name}.json`);

export const RESULT_REFS = "refs/pi-crews";
export const BASE_REFS = "refs/pi-crews-base";
export const STEPS_REFS = "refs/pi-crews-steps";
export const SALVAGE_REFS = "refs/pi-crews-salvage";

export const resultRefs = (child: ChildFolder): string => `${RESULT_REFS}/${child.sessionId}/${child.name}`;
export const resultRef = (child: ChildFolder, run: number): string => `${resultRefs(child)}/${run}`;
export const baseRef = (child: ChildFolder): string => `${BASE_REFS}/${child.sessionId}/${child.name}`;
export const stepsRef = (child: ChildFolder): string => `${STEPS_REFS}/${child.sessionId}/${child.name}`;
export const salvageRefs = (child: ChildFolder): string => `${SALVAGE_REFS}/${child.sessionId}/${child.name}`;
/** The old commits of the branches, tags and stash entries that changed during a run. They outlive the worktree. */
export const replacedRefs = (child: ChildFolder, run: number): string => `${salvageRefs(child)}/replaced/${run}`;
