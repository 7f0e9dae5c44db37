// The repository of the interleaving test, and the shell commands that its user and its children choose from.
// A command is made from `pick` (a random choice), `token` (a word never used before) and the `files` to choose from.

const KEYS = [1, 2, 3];
const NOTEBOOK = "n.nb";

const set = (path, key, token) => `perl -pi -e 's/^${key}=.*/${key}=${token}/' ${path}`;
const add = (token) => `printf '# ${token}\\n1=${token}\\n' > ${token}.txt`;
const commit = (message) => `git add -A && git commit -qm ${message}`;

/** Three branches that differ in some lines: `main` has moved on since `side` and `feature` left it. */
export function startingCommands({ filter }) {
  const paths = ["a.txt", "b.txt", "c.txt", filter ? NOTEBOOK : "d.txt"];
  return [
    ...(filter ? [`git config filter.strip.clean "sed /^out=/d"`, "echo '*.nb filter=strip' > .gitattributes"] : []),
    `for f in ${paths.join(" ")}; do for k in ${KEYS.join(" ")}; do printf "# $f $k%s\\n" a b; echo $k=$f-$k; printf "# $f $k%s\\n" c d; done > $f; done`,
    `${commit("root")} && git branch side && git branch feature`,
    `${set("a.txt", 1, "main1")} && ${commit("main1")} && ${add("main2")} && ${commit("main2")}`,
    `git switch -q side && ${set("b.txt", 1, "side1")} && ${commit("side1")}`,
    `git switch -q feature && ${set("c.txt", 1, "feature1")} && ${commit("feature1")}`,
    `${set("c.txt", 2, "feature2")} && ${commit("feature2")}`,
  ];
}

const edit = ({ pick, token, files }) => {
  const path = pick(files);
  return set(path, /^[a-dn]\./.test(path) ? pick(KEYS) : 1, token);
};
const output = ({ token }) => `perl -pi -e '$_ = "" if /^out=/; $_ .= "out=${token}\\n" if /1d$/' ${NOTEBOOK}`;
const branch = ({ pick }) => pick(["main", "side", "feature"]);
const earlier = ({ pick }) => pick(["HEAD~1", "HEAD~1", "main"]);

/** `explains` marks the steps after which a change that is gone from the checkout was not rejected. */
export const USER_STEPS = {
  edit: { weight: 5, command: edit },
  output: { weight: 4, command: output, needsFilter: true },
  add: { weight: 1, command: ({ token }) => add(token) },
  commit: { weight: 2, command: ({ token }) => commit(token) },
  stash: { weight: 3, command: ({ pick }) => pick(["git stash -q", "git stash -qu"]), explains: true },
  "stash pop": { weight: 1, command: () => "git stash pop -q" },
  switch: { weight: 2, command: ({ pick }) => `git switch -q ${pick(["main", "side", "-", "-"])}`, explains: true },
  rebase: { weight: 1, command: () => "git rebase -q --autostash main || ! git rebase --abort" },
  "stopped rebase": { weight: 1, command: () => "! git rebase -q --autostash --exec false HEAD~1" },
  restore: { weight: 3, command: ({ pick, files }) => `git restore ${pick(files)}` },
};

/**
 * `effect` tells the oracle how to read what the step does to the files. A step with an `end` leaves git in the middle
 * of something, so it is the last of its run, and the next run begins with that command.
 */
export const CHILD_STEPS = {
  edit: { weight: 6, effect: "edited", command: edit },
  "same edit": { weight: 2, effect: "edited", command: () => set("b.txt", 3, "agreed") },
  output: { weight: 2, effect: "edited", command: output, needsFilter: true },
  add: { weight: 1, effect: "edited", command: ({ token }) => add(token) },
  delete: { weight: 1, effect: "edited", command: ({ pick, files }) => `rm ${pick(files)}` },
  commit: { weight: 3, effect: "edited", command: ({ token }) => commit(token) },
  amend: { weight: 2, effect: "edited", command: () => "git add -A && git commit -q --amend --no-edit" },
  branch: { weight: 1, effect: "edited", command: ({ token }) => `git switch -qc ${token}` },
  "soft reset": { weight: 2, effect: "edited", command: (at) => `git reset -q --soft ${earlier(at)}` },
  "mixed reset": { weight: 2, effect: "edited", command: (at) => `git reset -q ${earlier(at)}` },
  merge: {
    weight: 2,
    effect: "edited",
    command: ({ pick }) => `git merge -q --no-edit ${pick(["main", "side"])} || ! git merge --abort`,
  },
  checkout: {
    weight: 3,
    effect: "moved",
    command: (at) => `git checkout -q ${at.pick([`-b ${at.token}`, "--detach"])} ${branch(at)}`,
  },
  "hard reset": {
    weight: 2,
    effect: "moved",
    command: (at) => `git reset -q --hard ${at.pick([branch(at), "HEAD~1", "HEAD"])}`,
  },
  stash: { weight: 1, effect: "discarded", command: () => "! git diff --quiet HEAD && git stash -q" },
  "stash and pop": {
    weight: 1,
    effect: "discarded",
    command: () => "! git diff --quiet HEAD && git stash -q && git stash pop -q",
  },
  bisect: { weight: 1, effect: "discarded", command: () => "git bisect start HEAD main~2 && git bisect reset" },
  "open bisect": {
    weight: 1,
    command: () => "git bisect start HEAD main~2",
    marker: "BISECT_START",
    end: "git bisect reset",
  },
  "open merge": {
    weight: 1,
    command: () => "git merge -q --no-ff --no-commit side",
    marker: "MERGE_HEAD",
    end: "git merge --abort",
  },
};
