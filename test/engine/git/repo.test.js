import { mkdirSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { RepoOpener } from "../../../src/engine/git/repo.ts";
import { settle } from "../../../src/engine/system/file-stats.ts";
import { aRepo, initRepo, tempFolder, WorkTree } from "../../support/repos.js";

/** An opener caches git's second answer, if nothing was written in the present tick of the file system's clock. */
async function openTwice(opener) {
  await settle(Date.now());
  await opener.open();
  return opener.open();
}

/** Gives the repository once it provably comes from the cache. */
async function cached(t, opener) {
  const repo = await openTwice(opener);
  t.is(await opener.open(), repo);
  return repo;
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
  test(`a cached repository notices ${move}, in a linked worktree too`, async (t) => {
    const main = aRepo(t);
    main.commit();
    const linked = new WorkTree(join(tempFolder(t), "linked"));
    const other = aRepo(t);
    other.commit();
    other.git("worktree", "add", "--quiet", "-b", "side", linked.path);
    for (const repo of [main, linked]) {
      repo.git("pack-refs", "--all");
      const opener = new RepoOpener(repo.path);
      const { head } = await cached(t, opener);
      make(repo);
      t.not(headOf(repo), head);
      t.is((await opener.open()).head, headOf(repo));
    }
  });
}

test.serial("a cached repository notices a setting, wherever it is made", async (t) => {
  const repo = aRepo(t);
  const home = new WorkTree(tempFolder(t));
  const { GIT_CONFIG_GLOBAL } = process.env;
  t.teardown(() => Object.assign(process.env, { GIT_CONFIG_GLOBAL }));
  process.env.GIT_CONFIG_GLOBAL = home.at("config");
  const opener = new RepoOpener(repo.path);
  const setting = async () => (await opener.open()).config.get("core.autocrlf");

  await cached(t, opener);
  home.write({ config: "[core]\nautocrlf = input\n" });
  t.is(await setting(), "input");
  await cached(t, opener);
  repo.config({ "core.autocrlf": "true", "include.path": home.at("later") });
  t.is(await setting(), "true");
  t.is((await openTwice(opener)).config.get("core.autocrlf"), "true");
  home.write({ later: "[core]\nautocrlf = false\n" });
  t.is(await setting(), "false");
});

test("a cached folder notices that it became a repository of its own", async (t) => {
  const repo = aRepo(t);
  mkdirSync(repo.at("a/b"), { recursive: true });
  const opener = new RepoOpener(repo.at("a/b"));
  t.is((await cached(t, opener)).top, repo.path);
  initRepo(repo.at("a"), null);
  t.like(await opener.open(), { top: repo.at("a"), subfolder: "b/", head: undefined });
});

test("a cached repository notices a commit on a branch with any name", async (t) => {
  const names = [Buffer.from("a\u2028b"), ...(process.platform === "linux" ? [Buffer.from("caf\xe9", "latin1")] : [])];
  for (const name of names) {
    const repo = aRepo(t);
    repo.write({ ".git/HEAD": Buffer.concat([Buffer.from("ref: refs/heads/"), name, Buffer.from("\n")]) }).commit();
    const opener = new RepoOpener(repo.path);
    await openTwice(opener);
    const commit = repo.commit();
    t.is((await opener.open()).head, commit);
  }
});
