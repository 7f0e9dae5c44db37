// Shorthands for tests of apply, undo, forecast and refresh.
import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { aWorker } from "./engine.js";

export const apply = ({ repository, worktree }, options) => repository.checkout.apply(worktree, options);
export const applyAll = (workers, options) =>
  workers[0].repository.checkout.applyAll(
    workers.map(({ worktree }) => worktree),
    options,
  );
export const undo = ({ repository, worktree }) => repository.checkout.undo(worktree);

/** Applies the stored result. The lease, such as a reviewer holds, keeps the worktree from being saved again first. */
export const applyStored = (worker) => worker.worktree.withLease(() => apply(worker), { use: "shared" });

export function forecast({ repository, worktree }, others = []) {
  return repository.checkout.forecast(
    worktree,
    others.map((other) => other.worktree),
  );
}

/** Twenty numbered lines, with some replaced: `numbered({ 8: "mine" })`. */
export function numbered(replaced = {}, ending = "\n") {
  return Array.from({ length: 20 }, (_, index) => `${replaced[index + 1] ?? index + 1}${ending}`).join("");
}

/** A worker whose first result holds these changes. */
export async function aResult(t, repo, files, options) {
  const worker = await aWorker(t, repo, options);
  await worker.write(files).capture();
  return worker;
}

/** Workers of one Pi, each with a first result that holds its changes. Gives them in that order. */
export async function someResults(t, repo, filesByName) {
  const workers = [];
  for (const [name, files] of Object.entries(filesByName))
    workers.push(await aResult(t, repo, files, { name, beside: workers[0] }));
  return workers;
}

/** `repo.state()`, and also every folder and the exact permissions. */
export function exactState(repo) {
  const names = readdirSync(repo.path, { recursive: true }).filter((name) => !/^\.git(\/|$)/.test(name));
  const modes = names.sort().map((name) => [name, lstatSync(join(repo.path, name)).mode.toString(8)]);
  return { ...repo.state(), modes: Object.fromEntries(modes) };
}

/** Forgets every object that no ref holds. */
export function prune(repo) {
  repo.git("reflog", "expire", "--expire=now", "--all");
  repo.git("gc", "--quiet", "--prune=now");
}
