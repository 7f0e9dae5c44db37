// Drives the git engine as the crew does, without Pi.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { existsSync, mkdirSync } from "node:fs";
import {
  asideFolder,
  BASE_REFS,
  childPlace,
  leftoversFolder,
  projectFolder,
  RESULT_REFS,
  sessionPlace,
  worktreePath,
} from "../../src/engine/storage.ts";
import { finishDeleting } from "../../src/engine/working-copy/copy/trash.ts";
import { createWorktree } from "../../src/engine/worktree/creation/create.ts";
import { reserveWorktrees } from "../../src/engine/worktree/creation/reservation.ts";
import { judgeRemoval, removeWorktree } from "../../src/engine/worktree/removal/removal.ts";
import { captureResult } from "../../src/engine/worktree/work/capture.ts";
import { tempFolder, WorkTree } from "./repos.js";

export const STEP_CHANNEL = "pi-crews:step";

/** Where the records of a child go, for a Pi that runs in `checkout`. */
export function aPlace(t, checkout, { name = "worker", agentDir = tempFolder(t) } = {}) {
  const session = sessionPlace(checkout, projectFolder(agentDir, "--project--"), "session");
  mkdirSync(session.folder, { recursive: true });
  t.teardown(finishDeleting);
  return childPlace(session, name);
}

export async function startWorker(place, { includes = [], effort } = {}) {
  const base = await reserveWorktrees([{ place, includes }], effort);
  return new Worker(place, await createWorktree(place, base, effort));
}

export const aWorker = (t, repo, options) => startWorker(aPlace(t, repo.path, options), options);

/** A child's worktree. A test plays the child with the methods of `WorkTree`. */
export class Worker extends WorkTree {
  constructor(place, ready) {
    super(worktreePath(place));
    this.place = place;
    this.ready = ready;
    this.leftovers = new WorkTree(leftoversFolder(place));
  }

  capture(run = 1) {
    return captureResult(this.place, { run, agent: "worker", task: "Do the work" });
  }

  judge(options) {
    return judgeRemoval(this.place, { own: true, ...options });
  }

  remove(options) {
    return removeWorktree(this.place, { own: true, ...options });
  }
}

// `t.like` lets a plain object's list have further items. An instance of a class it compares whole.
const Exact = { Object: class {} }.Object;
export const listed = (...paths) => Object.assign(new Exact(), { paths, omitted: 0 });

/** What a child has in the repository and on disk. */
export function tracesOf(repo, place) {
  return {
    folders: [worktreePath(place), asideFolder(place)].filter(existsSync),
    worktrees: repo.worktrees().filter((path) => path.startsWith(place.folder)),
    refs: repo.refs(RESULT_REFS, BASE_REFS),
  };
}

export const NO_TRACES = { folders: [], worktrees: [], refs: [] };

/** Calls `act` the first time that the engine reaches `step`. Only for serial tests: the channel is process-wide. */
export function atStep(t, step, act) {
  const listener = (reached) => {
    if (reached !== step) return;
    unsubscribe(STEP_CHANNEL, listener);
    act();
  };
  subscribe(STEP_CHANNEL, listener);
  t.teardown(() => unsubscribe(STEP_CHANNEL, listener));
}

/** Runs `work` with more variables in this process. Only for serial tests. */
export async function withVariables(variables, work) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return await work();
  } finally {
    for (const name of Object.keys(variables)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  }
}
