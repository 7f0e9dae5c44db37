// A run under the watch on shared state, and that state as git itself shows it.
import { execSync } from "node:child_process";
import { sharedStateLines } from "../../src/text/shared-state.ts";
import { lines, WorkTree } from "./repos.js";

export async function watchRun({ repository, worktree }, run = 1) {
  const watch = repository.checkout.watchSharedState(worktree, run, worktree);
  await watch.started;
  return {
    /** Whatever `act` does happens during one command of the child. */
    async command(act) {
      const end = await watch.aroundCommand();
      await act();
      await end();
    },
    async finish() {
      const report = await watch.finish();
      return report && { ...report, text: sharedStateLines(report).join("\n") };
    },
  };
}

export const sh = (folder, command) => execSync(command, { cwd: folder, stdio: "pipe", encoding: "utf8" });

/** Prunes all that no ref holds, and then runs every command that the text offers, from outside the repository. */
export function takeBackAll(repo, text) {
  repo.git("reflog", "expire", "--expire-unreachable=now", ...repo.refs("refs/heads"), "HEAD");
  repo.git("gc", "--quiet", "--prune=now");
  for (const [, command] of text.matchAll(/To take that back: (.*)/g)) sh("/", command);
}

/** Each branch, tag, stash entry, setting and hook, under the name that a report gives it. */
export function sharedStateOf(repo) {
  const pairs = (text, separator) => lines(text).map((line) => line.split(separator));
  const settings = Map.groupBy(pairs(repo.git("config", "--local", "--list"), /=(.*)/), ([key]) => key);
  const hooks = repo.has(".git/hooks") ? new WorkTree(repo.at(".git/hooks")).files() : {};
  return Object.fromEntries([
    ...pairs(repo.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"), " "),
    ...pairs(repo.git("stash", "list", "--format=%H %gs"), / (.*)/),
    ...[...settings].map(([key, all]) => [key, all.map(([, value]) => value).join("\n")]),
    ...Object.entries(hooks).map(([name, file]) => [repo.at(`.git/hooks/${name}`), file]),
  ]);
}

export const summaryOf = ({ changes }) =>
  changes.map(({ kind, name, how, byChild, state }) =>
    [
      kind,
      kind !== "stash" && name.replace(/^refs\/\w+\/|^\/.*\//s, ""),
      how,
      byChild && "by child",
      state !== "stands" && state,
    ]
      .filter(Boolean)
      .join(" "),
  );
