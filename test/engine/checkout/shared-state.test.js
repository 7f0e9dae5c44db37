import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { setTimeout } from "node:timers/promises";
import test from "ava";
import { TICK_MS } from "../../../src/engine/system/file-stats.ts";
import { aWorker } from "../../support/engine.js";
import { aRepo, executable, link, tempFolder } from "../../support/repos.js";
import { sh, sharedStateOf, summaryOf, takeBackAll, watchRun } from "../../support/shared-state.js";

const USERS_HOOK = { ".git/hooks/pre-commit": executable("#!/bin/sh\nexit 0\n") };
const UNMERGED = "git branch topic $(git commit-tree -p HEAD -m unmerged HEAD^{tree})";

async function aRun(t, before = "true", files = {}) {
  const repo = aRepo(t, { "a.txt": "a\n" }).write({ ...USERS_HOOK, ...files });
  sh(repo.path, before);
  const worker = await aWorker(t, repo);
  const run = await watchRun(worker);
  const child = (command) => run.command(() => sh(worker.path, command));
  return { repo, worker, run, child, start: sharedStateOf(repo) };
}

/** As hook managers do: it renames the user's hook, and names a program in the worktree. */
const install = ({ path }, repo) =>
  `cd ${repo.at(".git/hooks")}; grep -q venv pre-commit || mv pre-commit pre-commit.legacy; echo '${path}/venv/bin/python' > pre-commit`;

/** Gives a function that tells how many processes have started since. Only for a serial test. */
async function countProcesses(t, run) {
  // Stat data is not trusted until the file clock has moved on.
  await setTimeout(2 * TICK_MS);
  await run.command(() => {});
  let processes = 0;
  const count = () => processes++;
  subscribe("child_process", count);
  t.teardown(() => unsubscribe("child_process", count));
  return () => processes;
}

test.serial("commands that change nothing shared start no process, and the run has no report", async (t) => {
  const { worker, run, child } = await aRun(t, UNMERGED);
  await child("git commit --allow-empty -m work");
  const processes = await countProcesses(t, run);
  await run.command(() => worker.write({ "a.txt": "edited\n" }));
  t.is(await run.finish(), undefined);
  t.is(processes(), 0);
});

test("what the user does between commands, and by commit, rebase, rename or switch during one, is left out", async (t) => {
  const { repo, run } = await aRun(t, UNMERGED);
  sh(repo.path, "git tag v1; git branch idea; git config user.name Me; echo 'exit 1' > .git/hooks/pre-push");
  await run.command(() =>
    sh(
      repo.path,
      `git commit --allow-empty -m one && git switch topic && git rebase main && git branch -m better &&
      git switch -c next --track main && echo b > a.txt && git stash && git reset --hard HEAD~`,
    ),
  );
  t.is(await run.finish(), undefined);
});

/** Makes `origin` a repository that is one commit ahead, and the upstream of `main`. */
const withOrigin = (
  folder,
) => `git commit -q --allow-empty -m two; git clone -q --bare . ${folder}; git remote add origin file://${folder}
  git push -qu origin main; git -C ${folder} branch ahead $(git -C ${folder} -c user.name=A -c user.email=a@example.invalid commit-tree -p main -m three main^{tree})`;

test("the user's fetch before a pull, and their rename of a branch with an upstream, are left out", async (t) => {
  const origin = tempFolder(t);
  const { repo, worker, run } = await aRun(t, withOrigin(origin));
  await run.command(() => {
    sh(repo.path, `git -C ${origin} tag v1 ahead; git fetch; git pull; git branch -m trunk`);
    worker.git("tag", "childs");
  });
  t.deepEqual(summaryOf(await run.finish()), ["tag childs added"]);
});

test("a child's rename of the user's branch and its shallow fetch are named, and can be taken back", async (t) => {
  const { repo, run, child, start } = await aRun(t, withOrigin(tempFolder(t)));
  await child("git branch -m main trunk; git fetch --depth 1 origin main");
  const { text, changes } = await run.finish();
  t.regex(text, /branch "main" renamed to "trunk"\. .*\n- history cut off by a shallow fetch\./);
  t.is(changes.length, 2);
  takeBackAll(repo, text);
  t.deepEqual(sharedStateOf(repo), start);
  t.deepEqual([repo.git("branch", "--show-current"), repo.git("rev-list", "--count", "HEAD")], ["main", "2"]);
});

test("a branch that is made from another child's result during a command is left out", async (t) => {
  const { repo, worker, run } = await aRun(t);
  const other = await aWorker(t, repo, { beside: worker, name: "other" });
  await other.write({ "a.txt": "b\n" }).capture();
  await run.command(() => other.repository.checkout.branch(other.worktree, "fix"));
  t.is(repo.git("show", "fix:a.txt"), "b");
  t.is(await run.finish(), undefined);
});

test("a branch that the user has just committed to comes back with that commit", async (t) => {
  const { repo, worker, run } = await aRun(t, UNMERGED);
  let newest;
  await run.command(() => {
    newest = sh(
      repo.path,
      "git switch -q topic; git commit -q --allow-empty -m new; git rev-parse HEAD; git switch -q main",
    );
    worker.git("branch", "-D", "topic");
  });
  takeBackAll(repo, (await run.finish()).text);
  t.is(repo.git("rev-parse", "topic"), newest.trim());
});

test("no command is offered for what has changed again, or was pruned by the command that deleted it", async (t) => {
  const { repo, run, child } = await aRun(t, UNMERGED);
  await child("git commit --allow-empty -m work; git update-ref refs/heads/main HEAD");
  repo.commit();
  await child("git branch -D topic; git gc --quiet --prune=now");
  const report = await run.finish();
  t.deepEqual(summaryOf(report), ["branch main changed changed-again", "branch topic deleted lost"]);
  t.notRegex(report.text, /take that back/);
});

test("a branch that holds the user's uncommitted work is named, and taking it back leaves the worktree whole", async (t) => {
  const { repo, worker, run, child, start } = await aRun(t, "true", { "notes.txt": "private\n" });
  await child("git branch plain main; git switch -c work; echo b > a.txt; git commit -am work");
  const report = await run.finish();
  t.deepEqual(summaryOf(report), ["branch plain added", "branch work added by child"]);
  t.deepEqual(report.text.match(/"\w+" added\. It holds the user's uncommitted work/g), [
    `"work" added. It holds the user's uncommitted work`,
  ]);
  takeBackAll(repo, report.text);
  t.deepEqual(sharedStateOf(repo), start);
  t.like(await worker.capture(), { changed: { paths: ["a.txt"] } });
});

test("odd names stay text, secret values stay out of the report, and the commands outlive the worktree", async (t) => {
  const url = "https://me:hunter2@example.invalid/x";
  const files = { ".git/hooks/it's\n$(odd)": executable(Buffer.from([0xff, 0])), ".git/hooks/update": link("../x") };
  const { repo, worker, run, child, start } = await aRun(t, `${UNMERGED}; git config remote.origin.url ${url}`, files);
  await child(
    `git branch -D topic; git branch 'topic/$(odd);é'; git remote remove origin; rm -r ${repo.at(".git/hooks")}`,
  );
  const report = await run.finish();
  t.notRegex(JSON.stringify(report), /hunter2/);
  t.is(report.text.split("\n").length, 1 + report.changes.length);
  t.like(await worker.remove(), { outcome: "removed" });
  takeBackAll(repo, report.text);
  t.deepEqual(sharedStateOf(repo), start);
});

test("hooks and settings that point into the worktree, and core.bare, are put back, and nothing else is", async (t) => {
  const { repo, worker, run, child, start } = await aRun(t);
  await child("git config user.name Child; git config core.hooksPath tools/hooks");
  await child(`${install(worker, repo)}; ln -s ${worker.path}/a.txt post-merge`);
  await child(`mkdir -p .husky/_; git config core.hooksPath .husky/_; git config merge.x.driver "$PWD/x %A"`);
  await child("git config core.bare true");
  const report = await run.finish();
  t.deepEqual(sharedStateOf(repo), { ...start, "user.name": "Child", "core.hookspath": "tools/hooks" });
  t.deepEqual(summaryOf(report).sort(), [
    "hook post-merge added by child put-back",
    "hook pre-commit changed by child put-back",
    "hook pre-commit.legacy added by child put-back",
    "setting core.bare changed by child put-back",
    "setting core.hookspath added",
    "setting core.hookspath changed by child put-back",
    "setting merge.x.driver added by child put-back",
    "setting user.name changed",
  ]);
});

for (const order of [
  [0, 1],
  [1, 0],
]) {
  test(`two workers install the same hook, and the user's is back when they end in the order ${order}`, async (t) => {
    const { repo, worker, run, child, start } = await aRun(t);
    const second = await aWorker(t, repo, { beside: worker, name: "second" });
    const runs = [run, await watchRun(second)];
    await child(install(worker, repo));
    await runs[1].command(() => sh(second.path, install(second, repo)));
    for (const n of order) t.notRegex((await runs[n].finish())?.text ?? "", /take that back|changed again/);
    t.deepEqual(sharedStateOf(repo), start);
  });
}

test("a hook that the user wrote over the child's stays, and so does the copy of their old one", async (t) => {
  const { repo, worker, run, child } = await aRun(t);
  await child(install(worker, repo));
  repo.write({ ".git/hooks/pre-commit": "mine\n" });
  await run.finish();
  t.is(repo.read(".git/hooks/pre-commit"), "mine\n");
  t.true(repo.has(".git/hooks/pre-commit.legacy"));
});

test("after a crash, the next process reports the run's changes and puts its hook back", async (t) => {
  const { repo, worker, child, start } = await aRun(t, UNMERGED);
  await child(`git branch -D topic; ${install(worker, repo)}`);
  takeBackAll(repo, (await (await watchRun(worker.seenFrom(t))).finish()).text);
  t.deepEqual(sharedStateOf(repo), start);
});

test("settings that cannot be read are reported as not watched, and the watch goes on", async (t) => {
  const { repo, run, child } = await aRun(t);
  const config = repo.read(".git/config");
  await child(`echo '[broken' >> ${repo.at(".git/config")}; rm ${repo.at(".git/hooks/pre-commit")}`);
  repo.write({ ".git/config": config });
  await child("git tag v1");
  const report = await run.finish();
  t.regex(report.text, /settings could not be watched: .*bad config line/);
  t.deepEqual(summaryOf(report), ["tag v1 added", "hook pre-commit deleted"]);
});

test("the hooks in a folder that core.hooksPath names are watched too", async (t) => {
  const hooks = tempFolder(t);
  const { repo, worker, run, child } = await aRun(t, `git config core.hooksPath ${hooks}; echo mine > ${hooks}/update`);
  await child(`echo ${worker.path}/lint > ${hooks}/pre-push; rm ${hooks}/update`);
  const report = await run.finish();
  t.deepEqual(summaryOf(report), ["hook pre-push added by child put-back", "hook update deleted"]);
  takeBackAll(repo, report.text);
  t.is(sh(hooks, "ls; cat update"), "update\nmine\n");
});

test.serial("among 50,000 refs a quiet command starts no process, and one deleted tag is found", async (t) => {
  const repo = aRepo(t);
  const head = repo.git("rev-parse", "HEAD");
  const refs = Array.from({ length: 50_000 }, (_, n) => `${head} refs/${n % 2 ? "heads" : "tags"}/r${n}\n`);
  const worker = await aWorker(t, repo.write({ ".git/packed-refs": refs.join("") }));
  const run = await watchRun(worker);
  const processes = await countProcesses(t, run);
  await run.command(() => {});
  t.is(processes(), 0);
  await run.command(() => worker.git("tag", "--delete", "r2468"));
  t.deepEqual(summaryOf(await run.finish()), ["tag r2468 deleted"]);
});
