// Drives the git engine as the crew does, without Pi.
import "./own-home.js";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Repository } from "../../src/engine/index.ts";
import { errorText } from "../../src/text/failures.ts";
import { BASE_REFS, leftoversFolder, RESULT_REFS, STEPS_REFS } from "./records.js";
import { tempFolder, WorkTree } from "./repos.js";

export const STEP_CHANNEL = "pi-crews:step";

/** A child whose worktree need not exist yet. As JSON, it is what `Place.open` takes in another process. */
export class Place {
  /** Opens a repository of its own, which the caller closes. */
  static open({ checkout, agentDir, sessionId = "session", name = "worker", ...options }) {
    return new Place(new Repository(checkout, { agentDir, sessionId, ...options }), agentDir, { sessionId, name });
  }

  constructor(repository, agentDir, id, project) {
    this.repository = repository;
    this.agentDir = agentDir;
    this.worktree = repository.worktree(id, project);
    this.sessionId = id.sessionId;
    this.name = id.name;
    this.folder = this.worktree.folder;
  }

  /** Another child of the same session. */
  sibling(name) {
    return new Place(this.repository, this.agentDir, { sessionId: this.sessionId, name });
  }

  /** The same child, as a Pi with nothing cached sees it, in this session or another, and in this folder or another. */
  seenFrom(t, { sessionId = this.sessionId, checkout = this.repository.folder } = {}) {
    const repository = new Repository(checkout, { agentDir: this.agentDir, sessionId });
    t.teardown(() => repository.close());
    return new Place(repository, this.agentDir, this, this.repository.projectOf(this.worktree));
  }

  /** Calls a method of `LeasedWorktree` under a lease of its own. */
  leased(method, ...args) {
    return this.worktree.withLease((leased) => leased[method](...args));
  }

  /** Makes the worktree from the base that `reserve` gave. */
  async create(base, options) {
    return new Worker(this, await this.leased("create", base, options));
  }

  /** Does what the next start does after a crash, and gives the worktree's state. */
  async recover() {
    await this.leased("recover");
    return this.worktree.state;
  }

  toJSON() {
    return { checkout: this.repository.folder, agentDir: this.agentDir, sessionId: this.sessionId, name: this.name };
  }
}

/** A child of a Pi that runs in `checkout`. */
export function aPlace(t, checkout, { name, sessionId, agentDir = tempFolder(t), worktreeRoot, spares } = {}) {
  const place = Place.open({ checkout, agentDir, sessionId, name, worktreeRoot, spares });
  mkdirSync(dirname(place.folder), { recursive: true });
  t.teardown(() => place.repository.close());
  return place;
}

/** One base for these children of one repository. */
export async function reserve(places, options) {
  const leases = places.map(({ worktree }) => worktree.lease());
  try {
    return await places[0].repository.checkout.reserve(leases, options);
  } finally {
    for (const lease of leases) lease.release();
  }
}

export async function startWorker(place, { includes, effort } = {}) {
  return place.create(await reserve([place], effort), { includes, ...effort });
}

/** With `beside`, it is a child of the same Pi as that worker. */
export function aWorker(t, repo, options = {}) {
  return startWorker(options.beside?.place.sibling(options.name) ?? aPlace(t, repo.path, options), options);
}

/** For `seenFrom`. */
export const OTHER_SESSION = { sessionId: "other-session" };

/** Asserts that the engine fails with this data, and in words that match `text`. Gives those words. */
export async function failsWith(t, promise, { text, ...data }) {
  const error = await t.throwsAsync(promise, { name: "EngineError" });
  const words = errorText(error);
  if (Object.keys(data).length > 0) t.like(error, data, words);
  if (typeof text === "string") t.true(words.includes(text), words);
  else if (text) t.regex(words, text);
  return words;
}

/** A child's worktree. A test plays the child with the methods of `WorkTree`. */
export class Worker extends WorkTree {
  constructor(place, ready) {
    super(place.worktree.path);
    this.place = place;
    this.repository = place.repository;
    this.worktree = place.worktree;
    this.ready = ready;
    this.leftovers = new WorkTree(leftoversFolder(place));
  }

  /** The worker of `Place.seenFrom`. */
  seenFrom(t, options) {
    return new Worker(this.place.seenFrom(t, options), this.ready);
  }

  capture(run = 1) {
    return this.place.leased("capture", { run, agent: "worker", task: "Do the work" });
  }

  /** Ends a step of this name, and waits for its checkpoint. */
  step(name) {
    return this.worktree.withLease(({ checkpoints }) => {
      checkpoints.stepEnded(name);
      return checkpoints.settle();
    });
  }

  refresh() {
    return this.place.leased("refresh");
  }

  /** Whether the records on disk say that its latest result was applied. */
  async recordedWork() {
    await this.worktree.reload();
    return this.worktree.recordedWork;
  }

  async judge() {
    return (await this.worktree.whyKept()) ?? { outcome: "removable" };
  }

  remove(options) {
    return this.place.leased("remove", options);
  }
}

// `t.like` lets a plain object's list have further items. An instance of a class it compares whole.
const Exact = { Object: class {} }.Object;
export const listed = (...paths) => Object.assign(new Exact(), { paths, omitted: 0 });

/** What a child has in the repository and on disk. */
export function tracesOf(repo, place) {
  const root = `${repo.path}.worktrees`;
  const isIts = (name) => name.includes(place.name) && !name.endsWith(".trash");
  return {
    folders: existsSync(root) ? readdirSync(root).filter(isIts) : [],
    worktrees: repo.worktrees().filter((path) => isIts(basename(path))),
    refs: repo.refs(RESULT_REFS, STEPS_REFS, BASE_REFS),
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
