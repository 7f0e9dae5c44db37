// No setting, hook or inherited variable may change a snapshot, a patch or a verdict.
import { readFileSync, statSync, utimesSync } from "node:fs";
import test from "ava";
import { aWorker, withVariables } from "../test/support/engine.js";
import { aRepo, executable, inScope, link, tempFolder, WorkTree } from "../test/support/repos.js";

const LONG = Array.from({ length: 30 }, (_, n) => (n % 4 === 0 ? "\n" : `line ${n % 7}\n`)).join("");

function aDirtyRepo(t) {
  const repo = aRepo(t, {
    ".gitattributes": "*.txt diff=custom\n",
    "long.txt": LONG,
    "moved.txt": `moved\n${LONG}`,
    "Case.txt": "case\n",
    "same-size.txt": "aaaa\n",
    "mode.sh": "exit 0\n",
    "é/ü.txt": "accents\n",
  });
  repo.config({ "user.useConfigOnly": true });
  return repo.write({ "same-size.txt": "bbbb\n", "untracked/a.txt": "a\n" });
}

function rewriteKeepingTimes(tree, name, content) {
  const { atime, mtime } = statSync(tree.at(name));
  tree.write({ [name]: content });
  utimesSync(tree.at(name), atime, mtime);
}

/** Everything that the engine answers during one life of a worktree. */
async function answersFor(t, repo, variables = {}) {
  const engine = (work) => withVariables(variables, work);
  const before = repo.state();
  const worker = await engine(() => aWorker(t, repo));
  const files = worker.files();
  worker.write({
    "long.txt": `${LONG.replace("line 3", "changed ").replace("line 6\nline 0", "line 0\nline 6")}end`,
    "moved.txt": null,
    "renamed.txt": `moved\n${LONG}`,
    "é/ü.txt": "more accents é\n",
    "image.bin": Buffer.from(`\0${LONG}`),
    shortcut: link("long.txt"),
  });
  const result = await engine(() => worker.capture());
  const patch = readFileSync(result.patchPath, "latin1");

  worker.write({ "Case.txt": null, "case.txt": "case\n", "mode.sh": executable("exit 0\n"), "new/stray.txt": "x\n" });
  rewriteKeepingTimes(worker, "same-size.txt", "cccc\n");
  const { reasons } = await engine(() => worker.remove());
  const second = await engine(() => worker.capture(2));
  const removal = await engine(() => worker.remove());
  t.deepEqual(repo.state(), before);
  return { files, trees: [result.tree, second.tree], patch, counts: result.files, reasons, removal };
}

test.serial.before(async (t) => {
  t.context.usual = await inScope((scope) => answersFor({ ...scope, deepEqual: t.deepEqual }, aDirtyRepo(scope)));
});

test.serial("without any setting, the hidden changes keep the worktree until they are captured", (t) => {
  const paths = ["Case.txt", "case.txt", "mode.sh", "new/stray.txt", "same-size.txt"];
  t.deepEqual(t.context.usual.reasons, [{ kind: "changed-files", paths: { paths, omitted: 0 } }]);
  t.deepEqual(t.context.usual.removal, { outcome: "removed", salvaged: [] });
});

/** A program that leaves a mark when it runs, and fails. */
function aTripwire(t) {
  const folder = new WorkTree(tempFolder(t));
  const script = executable(`#!/bin/sh\necho "$0 $*" >> '${folder.at("tripped")}'\nexit 1\n`);
  folder.write({ program: script, tripped: "", order: "renamed.txt\nlong.txt\n" });
  return { folder, script, program: folder.at("program") };
}

const SETTINGS = {
  "diff programs": ({ program }) => ({
    "diff.external": program,
    "diff.custom.command": program,
    "diff.custom.textconv": program,
    "core.pager": program,
  }),
  "diff formats": ({ folder }) => ({
    "diff.noprefix": true,
    "diff.mnemonicPrefix": true,
    "diff.srcPrefix": "x/",
    "color.ui": "always",
    "diff.context": 0,
    "diff.interHunkContext": 20,
    "diff.algorithm": "patience",
    "diff.indentHeuristic": false,
    "diff.renames": "copies",
    "diff.relative": true,
    "diff.suppressBlankEmpty": true,
    "diff.orderFile": folder.at("order"),
    "diff.ignoreSubmodules": "all",
    "core.quotePath": false,
    "core.abbrev": 4,
  }),
  "compression and size settings": () => ({ "core.compression": 9, "core.bigFileThreshold": 10 }),
  "strict apply settings": () => ({
    "apply.whitespace": "error",
    "apply.ignoreWhitespace": "change",
    "core.whitespace": "trailing-space",
  }),
  "settings that let git skip files": () => ({
    "core.ignoreStat": true,
    "core.checkStat": "minimal",
    "core.trustctime": false,
    "core.untrackedCache": true,
    "status.showUntrackedFiles": "no",
  }),
  "hooks given in the settings": ({ program }) => ({
    "hook.first.command": program,
    "hook.first.event": "reference-transaction",
    "hook.second.command": program,
    "hook.second.event": "post-index-change",
  }),
  "a file system monitor": ({ program }) => ({ "core.fsmonitor": program }),
  "signing and log settings": ({ program }) => ({
    "commit.gpgSign": true,
    "gpg.program": program,
    "log.showSignature": true,
    "i18n.commitEncoding": "ISO-8859-1",
    "i18n.logOutputEncoding": "UTF-16",
    "format.pretty": "oneline",
  }),
  "worktree and reflog settings": () => ({
    "core.logAllRefUpdates": false,
    "submodule.recurse": true,
    "worktree.guessRemote": true,
    "worktree.useRelativePaths": true,
    "index.version": 4,
    "core.splitIndex": true,
    "safe.bareRepository": "explicit",
  }),
};

const HOOKS = [
  "reference-transaction",
  "post-checkout",
  "post-index-change",
  "pre-commit",
  "post-commit",
  "pre-auto-gc",
];

const VARIABLES = {
  "variables that name another repository": (other) => ({
    GIT_DIR: other.at(".git"),
    GIT_COMMON_DIR: other.at(".git"),
    GIT_WORK_TREE: other.path,
    GIT_INDEX_FILE: other.at(".git/index"),
    GIT_OBJECT_DIRECTORY: other.at(".git/objects"),
    GIT_NAMESPACE: "other",
    GIT_PREFIX: "src/",
  }),
  "variables that change git's output": (_other, { program }) => ({
    GIT_EXTERNAL_DIFF: program,
    GIT_DIFF_OPTS: "--unified=0",
    GIT_ICASE_PATHSPECS: "1",
    GIT_GLOB_PATHSPECS: "1",
    GIT_TRACE: "1",
    GIT_AUTHOR_DATE: "not a date",
    GIT_COMMITTER_NAME: "",
    GIT_INDEX_VERSION: "4",
    GIT_CONFIG_PARAMETERS: "'diff.noprefix=true' 'color.ui=always'",
    GIT_CONFIG_COUNT: "2",
    GIT_CONFIG_KEY_0: "core.fsmonitor",
    GIT_CONFIG_VALUE_0: program,
    GIT_CONFIG_KEY_1: "core.quotePath",
    GIT_CONFIG_VALUE_1: "false",
    LANGUAGE: "de",
  }),
};

for (const store of ["libgit2", "git"]) {
  const onStore = { PI_CREWS_STORE: store };

  for (const [name, settings] of Object.entries(SETTINGS)) {
    test.serial(`${store}: nothing changes under ${name}`, async (t) => {
      const tripwire = aTripwire(t);
      const repo = aDirtyRepo(t).config(settings(tripwire));
      t.deepEqual(await answersFor(t, repo, onStore), t.context.usual);
      t.is(tripwire.folder.read("tripped"), "");
    });
  }

  test.serial(`${store}: no hook runs`, async (t) => {
    const tripwire = aTripwire(t);
    const repo = aDirtyRepo(t);
    repo.write(Object.fromEntries(HOOKS.map((hook) => [`.git/hooks/${hook}`, tripwire.script])));
    t.deepEqual(await answersFor(t, repo, onStore), t.context.usual);
    t.is(tripwire.folder.read("tripped"), "");
  });

  for (const [name, variables] of Object.entries(VARIABLES)) {
    test.serial(`${store}: nothing changes under ${name}`, async (t) => {
      const tripwire = aTripwire(t);
      const other = aRepo(t);
      const othersGitFolder = new WorkTree(other.at(".git"));
      const before = othersGitFolder.files();
      t.deepEqual(await answersFor(t, aDirtyRepo(t), { ...onStore, ...variables(other, tripwire) }), t.context.usual);
      t.deepEqual(othersGitFolder.files(), before);
      t.is(tripwire.folder.read("tripped"), "");
    });
  }
}
