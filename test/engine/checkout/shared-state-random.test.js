// Random git commands in a worker, while the user commits, fetches and stashes.
import test from "ava";
import { chanceFrom } from "../../soak/chance.js";
import { seeded } from "../../support/edits.js";
import { aWorker } from "../../support/engine.js";
import { gitIsAtLeast } from "../../support/gits-answers.js";
import { aRepo, executable } from "../../support/repos.js";
import { sh, sharedStateOf, takeBackAll, watchRun } from "../../support/shared-state.js";

const { seed: FIRST_SEED, numRuns } = seeded(3);
const COMMANDS = 12;

/** `n` is new in each step, and `some` is one of a few digits. A command may fail. */
const CHILD = [
  ({ n }) => `echo ${n} > child.txt; git add child.txt; git commit -m child-${n}`,
  ({ n, some }) => `git switch -c work/${some} && git commit --allow-empty -m child-${n}`,
  ({ n, some }) => `git switch old-${some} && git commit --allow-empty --amend -m child-${n}`,
  () => "git switch --detach",
  ({ some }) => `git branch -D old-${some}`,
  ({ some }) => `git branch -f old-${some}`,
  ({ n, some }) => `git branch -m old-${some} renamed-${n}`,
  ({ n, some }) => `git tag -f -a v${some} -m child-${n}`,
  ({ some }) => `git tag -d v${some}`,
  ({ n }) => `git tag child-${n}`,
  ({ n }) => `echo child ${n} > a.txt; git stash`,
  () => "git stash drop",
  () => "git stash pop; git reset --hard",
  () => "git stash clear",
  ({ n }) => `git config user.email "it's $(echo ${n})@example.invalid"`,
  ({ n }) => `git config --add some.list ${n}`,
  () => "git config --unset-all some.list",
  ({ n, hooks }) => `echo 'exit ${n}' > ${hooks}/pre-push`,
  ({ hooks }) => `chmod -x ${hooks}/pre-push`,
  ({ hooks }) => `rm -f ${hooks}/pre-push; ln -s elsewhere ${hooks}/update`,
  () => "git gc --quiet --prune=now",
];

const USER = [
  ({ n }) => `git commit --allow-empty -m user-${n}`,
  ({ n }) => `git commit --allow-empty -m user-${n} && git commit --allow-empty --amend -m again-${n}`,
  ({ n }) => `git switch -c user-${n} && git commit --allow-empty -m user-${n} && git switch main`,
  ({ n }) => `echo user ${n} > a.txt; git stash`,
  ({ n, upstream }) => `(cd ${upstream}; git commit --allow-empty -m up-${n}; git tag up-${n}); git fetch origin`,
];

const differing = (before, after) =>
  Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);

async function runsRandomly(t, seed, init) {
  const { below, pick } = chanceFrom(seed);
  const upstream = aRepo(t).path;
  const repo = aRepo(t, { "a.txt": "a\n" }, { init }).write({ ".git/hooks/pre-push": executable("exit 0\n") });
  sh(
    repo.path,
    `git remote add origin ${upstream}; git config some.list a; git config --add some.list b
    for n in 0 1; do
      git branch old-$n $(git commit-tree -p HEAD -m old-$n HEAD^{tree}); git tag -a v$n -m v$n old-$n
      echo $n > a.txt; git stash
    done`,
  );
  const worker = await aWorker(t, repo.write(seed % 2 ? { "untracked.txt": "u\n" } : {}));
  const run = await watchRun(worker);

  let state = sharedStateOf(repo);
  const withoutChild = { ...state };
  const touchedByChild = new Set();
  const history = [];
  const act = (who, makeCommand) => {
    const command = makeCommand({ n: history.length, some: below(2), upstream, hooks: repo.at(".git/hooks") });
    history.push(`${who === repo ? "user" : "child"}: ${command}`);
    sh(who.path, who === repo ? command : `${command}; true`);
    const before = state;
    state = sharedStateOf(repo);
    for (const name of differing(before, state)) {
      if (who === worker) touchedByChild.add(name);
      else withoutChild[name] = state[name];
    }
  };
  for (let step = 0; step < COMMANDS; step++) {
    const [ofChild, ofUser] = [pick(CHILD), pick(USER)];
    // An entry that comes and goes within one command leaves nothing to compare.
    const bothStash = [ofChild, ofUser].every((command) => `${command}`.includes("stash"));
    const when = pick(["between", "last", ...(bothStash ? [] : ["first"])]);
    if (when === "between") act(repo, ofUser);
    await run.command(() => {
      if (when === "first") act(repo, ofUser);
      act(worker, ofChild);
      if (when === "last") act(repo, ofUser);
    });
  }

  const { changes = [], problems = [], text = "" } = (await run.finish()) ?? {};
  const story = `${history.join("\n")}\n${text}`;
  t.deepEqual(problems, [], story);
  t.deepEqual(sharedStateOf(repo), state, `Nothing is put back unasked.\n${story}`);
  t.deepEqual(
    changes.flatMap(({ name, renamedFrom }) => [name, renamedFrom ?? []].flat()).sort(),
    differing(withoutChild, state).sort(),
    story,
  );
  t.true(
    changes.every(({ name }) => touchedByChild.has(name)),
    story,
  );
  takeBackAll(repo, text);
  t.deepEqual(sharedStateOf(repo), withoutChild, story);
  t.is(repo.damage(), "", story);
}

for (let seed = FIRST_SEED; seed < FIRST_SEED + numRuns; seed++) {
  test.serial(
    `seed ${seed}: the child's changes, and no others, are named and can be taken back`,
    runsRandomly,
    seed,
    [],
  );
  if (seed % 2 === 1 && gitIsAtLeast(45))
    test.serial(`seed ${seed}: the same with reftable`, runsRandomly, -seed, ["--ref-format=reftable"]);
}
