// A result holds what the child did, wherever it moved HEAD.
import test from "ava";
import { numbered } from "../../support/applying.js";
import { listed } from "../../support/engine.js";
import { bash, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { onStep, runAgain, runWorkers, setLine } from "../../support/workers.js";

const EDIT = setLine("b.txt", 5, "child");
const apply = (pi, name) => pi.call("apply_agent", { name });

/** The user is on `feature`, with an edit and an untracked file, and `main` has moved on. */
function aDirtyRepo(t) {
  const repo = aRepo(t, { "a.txt": numbered(), "b.txt": numbered(), "old.txt": "old\n" });
  repo.git("branch", "feature");
  repo.commit({ "main.txt": "main\n" });
  repo.git("switch", "--quiet", "feature");
  return repo.write({ "a.txt": numbered({ 3: "user" }), "notes.txt": "mine\n" });
}

test("only the child's edit arrives, however it left its base", async (t) => {
  const repo = aDirtyRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  const first = await runWorkers(pi, {
    branch: `git checkout -qb fix main && ${EDIT}`,
    commit: `git switch -qc fix2 main && ${EDIT} && git commit -qam Fix`,
    hard: `git reset -q --hard HEAD~1 && ${EDIT}`,
    twice: `git reset -q HEAD~1 && git reset -q --hard && ${EDIT}`,
    carried: `${EDIT} && git checkout -q --detach main`,
    picked: `${EDIT} && git commit -qam Fix && c=$(git rev-parse HEAD) && git reset -q --hard main && git cherry-pick $c`,
    back: `b=$(git rev-parse HEAD) && git checkout -q --detach main && ${EDIT} && git reset -q $b`,
  });
  const rest = await runWorkers(pi, {
    onto: `${EDIT} && git commit -qam Fix && git rebase -q --onto main HEAD~1`,
    topic: `git branch -q topic feature && git rebase -q main topic && ${EDIT}`,
    expired: `git checkout -qb fix3 feature && ${EDIT} && git commit -qam Fix && git reflog expire --expire=now HEAD`,
    orphan: `${EDIT} && git checkout -q --orphan alone && git commit -qam Alone && git rm -qf notes.txt`,
  });
  const workers = { ...first, ...rest };
  const before = repo.state();
  for (const [name, { artifacts }] of Object.entries(workers)) {
    t.like(artifacts, { changed: listed("b.txt"), merge: { state: "clean" }, takesBack: undefined }, name);
    t.like((await apply(pi, name)).details, { state: "applied", changed: listed("b.txt") }, name);
    t.deepEqual([repo.read("b.txt"), repo.read("notes.txt")], [numbered({ 5: "child" }), "mine\n"], name);
    await pi.command(`/crew undo ${name}`);
    t.deepEqual(repo.state(), before, name);
  }
  const { commits, leftBase, ref, patchPath } = workers.commit.artifacts;
  t.deepEqual(
    commits.map(({ subject }) => subject),
    ["Fix"],
  );
  t.deepEqual(leftBase.differing, listed("a.txt", "main.txt", "notes.txt"));
  t.is(repo.git("show", `${ref}^3:main.txt`), "main");

  t.regex(await pi.command("/crew remove commit"), /^removed commit/);
  repo.git("fetch", "--quiet", patchPath.replace("changes.patch", "commits.bundle"), "refs/files:refs/heads/lay");
  t.is(repo.git("rev-parse", "lay"), leftBase.filesCommit);
});

test("after an amend, a squash, a soft reset, a merge or a round trip, the result is the files as they lie", async (t) => {
  const repo = aDirtyRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  const work = "git rm -q old.txt && echo again > notes.txt";
  const workers = await runWorkers(pi, {
    amend: `${work} && git commit -qa --amend -m Amended`,
    soft: `git reset -q --soft HEAD~1 && ${work} && git commit -qam Soft`,
    mixed: `git reset -q main && git rm -q old.txt && echo again > notes.txt`,
    squash: `b=$(git rev-parse HEAD) && ${work} && git commit -qam One && git reset -q --soft $b~1 && git commit -qm All`,
    trip: `b=$(git rev-parse HEAD) && git checkout -q --detach main && git checkout -q $b && ${work}`,
    merge: `git merge -q --no-edit main && ${work}`,
    rebase: `git rebase -q main && ${work}`,
  });
  for (const [name, { artifacts }] of Object.entries(workers)) {
    const merged = ["merge", "rebase"].includes(name) ? ["main.txt"] : [];
    t.like(artifacts, { changed: listed(...merged, "notes.txt", "old.txt"), leftBase: undefined }, name);
  }
});

test("a file that a soft or mixed reset left alone may be rewritten in the user's own lines", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  repo.write({ "a.txt": numbered({ 3: "user" }) });
  const { pi } = await startPi(t, { cwd: repo.path });
  const edit = setLine("a.txt", 3, "child");
  const workers = await runWorkers(pi, {
    soft: `git reset -q --soft HEAD~1 && ${edit}`,
    mixed: `git reset -q HEAD~1 && ${edit}`,
    hard: `git reset -q --hard HEAD~1 && ${edit}`,
  });
  t.deepEqual(
    Object.values(workers).map(({ artifacts }) => artifacts.merge.state),
    ["clean", "clean", "conflict"],
  );
  await apply(pi, "mixed");
  t.is(repo.read("a.txt"), numbered({ 3: "child" }));
});

test("on a clean checkout, an amend that drops a file drops it", async (t) => {
  const repo = aRepo(t);
  repo.commit({ "debug.log": "x\n", "kept.txt": "x\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { amend: "git rm -q debug.log && git commit -q --amend --no-edit" });
  t.regex((await apply(pi, "amend")).text, /^Deleted: debug\.log \(-1\)$/m);
  t.deepEqual([repo.has("debug.log"), repo.has("kept.txt")], [false, true]);
});

test("a result and its apply tell kinds of change apart, and name what they take back from the user", async (t) => {
  const repo = aDirtyRepo(t);
  const { pi, model } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { tidy: `git checkout -q feature -- a.txt && rm notes.txt && seq 3 > new.txt && ${EDIT}` });
  const said = [JSON.stringify(model.parentRequests.at(-1).messages), JSON.stringify((await apply(pi, "tidy")).text)];
  const lines = [
    "Added: new.txt (+3)",
    "Changed: a.txt (+1 -1), b.txt (+1 -1)",
    "Deleted: notes.txt (-1)",
    "It takes back the user's uncommitted work in: a.txt, notes.txt",
  ];
  for (const text of said) t.true(text.includes(lines.join("\\n")), text);
});

test("a renamed file takes back the user's work only if that did not move with it", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() }).write({ "a.txt": numbered({ 3: "user" }), "notes.txt": "mine\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const { moved, reverted } = await runWorkers(pi, {
    moved: "mv a.txt b.txt && mv notes.txt notes.md",
    reverted: "rm a.txt && git show main:a.txt > b.txt",
  });
  t.deepEqual([moved.artifacts.takesBack, reverted.artifacts.takesBack], [undefined, listed("a.txt")]);
});

test("work that stopped halfway is saved and refused, until the child does as the refusal says", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered(), "b.txt": numbered() });
  repo.git("switch", "--quiet", "--create", "other");
  repo.commit({ "b.txt": numbered({ 5: "other" }) });
  repo.git("switch", "--quiet", "main");
  repo.write({ "a.txt": numbered({ 3: "user" }) });
  const { pi } = await startPi(t, { cwd: repo.path });
  const commit = `${EDIT} && git commit -qam Mine`;
  const cases = {
    merge: [`${commit}; git merge other`, /middle of a git merge/, "git merge --abort"],
    rebase: [`${commit}; git rebase other`, /middle of a git rebase/, "git rebase --abort"],
    pick: [`${commit}; git cherry-pick other`, /middle of a git cherry-pick/, "git cherry-pick --abort"],
    am: [`${commit}; git format-patch -1 --stdout other | git am -3`, /middle of a git am/, "git am --abort"],
    bisect: [`${commit}; git bisect start HEAD main`, /run git bisect reset/, "git bisect reset"],
    squash: [
      `${commit}; git merge --squash other`,
      /left unmerged paths \(b\.txt\)/,
      "git checkout --ours b.txt && git add b.txt",
    ],
  };
  const workers = await runWorkers(pi, Object.fromEntries(Object.entries(cases).map(([name, [run]]) => [name, run])));
  const before = repo.state();
  for (const [name, [, reason, wayOut]] of Object.entries(cases)) {
    t.is(workers[name].artifacts.merge.state, "conflict", name);
    const { isError, text } = await apply(pi, name);
    t.true(isError, name);
    t.regex(text, reason);
    t.deepEqual(repo.state(), before, name);
    await runAgain(pi, workers[name], wayOut);
    t.like((await apply(pi, name)).details, { state: "applied", changed: listed("b.txt") }, name);
    t.is(repo.read("b.txt"), numbered({ 5: "child" }), name);
    await pi.command(`/crew undo ${name}`);
  }
});

test("changes to another commit that do not merge onto the base are refused, and a refresh resolves them", async (t) => {
  const repo = aDirtyRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  const { off } = await runWorkers(pi, { off: `git checkout -q --detach main && ${setLine("a.txt", 3, "child")}` });
  t.regex((await apply(pi, "off")).text, /^WORKSPACE_DIRTY: .*do not merge onto its base \(a\.txt\).*refresh: true/);
  await runAgain(pi, off, "true", { refresh: true });
  t.regex((await apply(pi, "off")).text, /conflict markers from a refresh \(a\.txt\)/);
  await runAgain(pi, off, `seq 20 > a.txt && ${setLine("a.txt", 3, "both")}`);
  t.like((await apply(pi, "off")).details, { state: "applied", changed: listed("a.txt") });
  t.deepEqual([repo.read("a.txt"), repo.read("notes.txt")], [numbered({ 3: "both" }), "mine\n"]);
});

for (const step of ["capture:hashed", "capture:committed", "capture:recorded"]) {
  test(`a result that git gc takes at ${step} is saved again, and leaves no broken ref`, async (t) => {
    const repo = aDirtyRepo(t);
    const { pi } = await startPi(t, {
      cwd: repo.path,
      files: onStep(step, `if (count === 1) sh("git gc --prune=now");`),
    });
    const { fix } = await runWorkers(pi, { fix: EDIT });
    t.is(repo.git("show", `${fix.artifacts.ref}:b.txt`), numbered({ 5: "child" }).trimEnd());
    t.is(repo.tryGit("gc", "--quiet").status, 0);
    t.regex(await pi.command("/crew remove fix --salvage"), /^removed fix/);
  });
}

test("where a reviewer moves HEAD, and what it leaves under way, changes no result", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  for (const n of [2, 3, 4, 5]) repo.commit({ "a.txt": `${n}\n` });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, { w: "git switch -qc fix && git revert --no-edit HEAD" });
  const head = w.tree.git("rev-parse", "HEAD");
  for (const visit of ["git checkout HEAD~2", "git bisect start HEAD HEAD~4", "git reset HEAD~1"]) {
    model.child(visit, bash(visit), "Fine.");
    await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", target: "w", task: visit }] });
    t.deepEqual([w.tree.git("rev-parse", "HEAD"), w.tree.status()], [head, []], visit);
    const { text } = await pi.call("apply_agent", { name: "w", dryRun: true });
    t.regex(text, /^Dry run, nothing written: result 1 of w would change 1 file/, visit);
  }
  t.regex((await pi.call("apply_agent", { name: "w", remove: true })).text, /^removed w$/m);
  t.is(repo.read("a.txt"), "4\n");
});
