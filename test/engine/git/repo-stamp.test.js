import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import test from "ava";
import { openRepo } from "../../../src/engine/git/repo.ts";
import { aRepo, initRepo, tempFolder, WorkTree } from "../../support/repos.js";

/** Opens it until git is no longer asked, which takes a tick of the file system's clock. */
async function remembered(folder) {
  for (let last; ; await setTimeout(5)) {
    const repo = await openRepo(folder);
    if (repo === last) return repo;
    last = repo;
  }
}

const headOf = (repo) => repo.git("rev-parse", "HEAD");

const MOVES_OF_HEAD = {
  "a commit": (repo) => repo.commit(),
  "a commit that is then packed": (repo) => [repo.commit(), repo.git("pack-refs", "--all")],
  "a soft reset": (repo) => repo.git("reset", "--soft", "HEAD~"),
  "another branch": (repo) => repo.git("checkout", "--quiet", "-b", "other", "HEAD~"),
  "a detached HEAD": (repo) => repo.git("checkout", "--quiet", "--detach", "HEAD~"),
};

for (const [move, make] of Object.entries(MOVES_OF_HEAD)) {
  test.serial(`a remembered repository notices ${move}, in a linked worktree too`, async (t) => {
    const main = aRepo(t);
    main.commit();
    const linked = new WorkTree(join(tempFolder(t), "linked"));
    const other = aRepo(t);
    other.commit();
    other.git("worktree", "add", "--quiet", "-b", "side", linked.path);
    for (const repo of [main, linked]) {
      repo.git("pack-refs", "--all");
      const { head } = await remembered(repo.path);
      make(repo);
      t.not(headOf(repo), head);
      t.is((await openRepo(repo.path)).head, headOf(repo));
    }
  });
}

test.serial("a remembered repository notices a setting, wherever it is made", async (t) => {
  const repo = aRepo(t);
  const home = new WorkTree(tempFolder(t));
  const { GIT_CONFIG_GLOBAL } = process.env;
  t.teardown(() => Object.assign(process.env, { GIT_CONFIG_GLOBAL }));
  process.env.GIT_CONFIG_GLOBAL = home.at("config");
  const setting = async () => (await openRepo(repo.path)).config.get("core.autocrlf");

  await remembered(repo.path);
  home.write({ config: "[core]\nautocrlf = input\n" });
  t.is(await setting(), "input");
  await remembered(repo.path);
  repo.config({ "core.autocrlf": "true", "include.path": home.at("later") });
  for (let again = 0; again < 5; again++) t.is(await setting(), "true");
  home.write({ later: "[core]\nautocrlf = false\n" });
  t.is(await setting(), "false");
});

test.serial("a remembered folder notices that it became a repository of its own", async (t) => {
  const repo = aRepo(t);
  mkdirSync(repo.at("a/b"), { recursive: true });
  t.is((await remembered(repo.at("a/b"))).top, repo.path);
  initRepo(repo.at("a"), null);
  t.like(await openRepo(repo.at("a/b")), { top: repo.at("a"), subfolder: "b/", head: undefined });
});

test.serial("a remembered repository notices a commit on a branch with any name", async (t) => {
  const names = [Buffer.from("a\u2028b"), ...(process.platform === "linux" ? [Buffer.from("caf\xe9", "latin1")] : [])];
  for (const name of names) {
    const repo = aRepo(t);
    repo.write({ ".git/HEAD": Buffer.concat([Buffer.from("ref: refs/heads/"), name, Buffer.from("\n")]) }).commit();
    for (let again = 0; again < 5; again++) await setTimeout(5, await openRepo(repo.path));
    const commit = repo.commit();
    t.is((await openRepo(repo.path)).head, commit);
  }
});
