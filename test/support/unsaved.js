// Each way in which a worktree can hold the only copy of something, and the one reason that must keep it.
//
// act(worker, repo) runs after the capture and returns that reason. before(t, repo) prepares the checkout.
import { appendFileSync, readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { addSubmodule } from "../../native-checks/support/kinds.js";
import { listed } from "./engine.js";
import { executable, initRepo, link, WorkTree } from "./repos.js";

export const PROJECT = {
  ".gitignore": "*.log\n",
  "a.txt": "aaaa\n",
  "Case.txt": "case\n",
  "src/b.txt": "b\n",
  shortcut: link("a.txt"),
};

const files = (...paths) => ({ kind: "changed-files", paths: listed(...paths) });
const staged = (...paths) => ({ kind: "staged-content", paths: listed(...paths) });
const outsideGit = (...paths) => ({ kind: "outside-git", paths: listed(...paths) });
const commits = (id) => ({ kind: "unsaved-commits", commits: [{ id, subject: "Draft" }], omitted: 0 });
const underWay = (operation) => ({ kind: "operation-under-way", operation });

const writing = (written, config = {}) => ({
  before: (_t, repo) => repo.config(config),
  act(worker) {
    worker.write(written);
    return files(...Object.keys(written).sort());
  },
});

const hiddenBy = (flag) => ({
  act(worker) {
    worker.git("update-index", flag, "a.txt");
    worker.write({ "a.txt": "hidden\n" });
    return files("a.txt");
  },
});

/** A commit that no ref, reflog or file names yet. */
const aLooseCommit = (worker) => worker.git("commit-tree", "-p", "HEAD", "-m", "Draft", "HEAD^{tree}");

function commitAndResetAway(worker) {
  worker.git("commit", "--quiet", "--allow-empty", "--message", "Draft");
  const id = worker.git("rev-parse", "HEAD");
  worker.git("update-ref", "HEAD", "HEAD~1");
  return id;
}

/** Runs commands that stop halfway, and change no file. */
const stopping = (operation, ...commands) => ({
  before: (_t, repo) => repo.commit(),
  act(worker) {
    for (const command of commands) worker.tryGit(...command.split(" "));
    return underWay(operation);
  },
});

export const UNSAVED = {
  "a new file": writing({ "src/deep/new.txt": "x\n" }),
  "a new empty file": writing({ empty: "" }),
  "an edit to a captured file": writing({ "work.txt": "edited later\n" }),
  "a deleted file": writing({ "src/b.txt": null }),
  "a link with a new target": writing({ shortcut: link("src") }),
  "a link that became a file with the same bytes": writing({ shortcut: "a.txt" }),
  "a new mode under core.fileMode=false": writing({ "a.txt": executable("aaaa\n") }, { "core.fileMode": false }),
  "a rename of letter case under core.ignoreCase": writing(
    { "Case.txt": null, "case.txt": "case\n" },
    { "core.ignoreCase": true },
  ),
  "an edit that keeps the size and the time": {
    act(worker) {
      const { atimeMs, mtimeMs } = statSync(worker.at("a.txt"));
      utimesSync(worker.write({ "a.txt": "bbbb\n" }).at("a.txt"), atimeMs / 1000, mtimeMs / 1000);
      return files("a.txt");
    },
  },
  "an edit that the index calls clean": {
    before: (_t, repo) => repo.write({ ".git/info/attributes": "a.txt filter=liar\n" }),
    act(worker) {
      utimesSync(worker.write({ "a.txt": "bbbb\n" }).at("a.txt"), 1, 1);
      worker.git("-c", "filter.liar.clean=tr b a", "add", "a.txt");
      return files("a.txt");
    },
  },
  "an edit hidden by assume-unchanged": hiddenBy("--assume-unchanged"),
  "an edit hidden by skip-worktree": hiddenBy("--skip-worktree"),
  "an edit to a tracked file that an ignore rule matches": {
    before: (_t, repo) => repo.write({ "kept.log": "tracked\n" }).git("add", "--force", "kept.log"),
    act: writing({ "kept.log": "edited\n" }).act,
  },
  "an edit to a file with a filter": {
    before: (_t, repo) =>
      repo
        .config({ "filter.rot.clean": "tr a-z n-za-m", "filter.rot.smudge": "tr a-z n-za-m" })
        .commit({ ".gitattributes": "*.rot filter=rot\n", "a.rot": "plain\n" }),
    act: writing({ "a.rot": "edited\n" }).act,
  },
  "a file written outside a sparse checkout": {
    before: (_t, repo) => repo.git("sparse-checkout", "set", "--cone", "none"),
    act: writing({ "src/b.txt": "edited\n" }).act,
  },

  "content that was staged and then overwritten": {
    act(worker) {
      worker.write({ "a.txt": "only staged\n" }).git("add", "a.txt");
      worker.write({ "a.txt": "aaaa\n" });
      return staged("a.txt");
    },
  },
  "a new file that was staged and then deleted": {
    act(worker) {
      worker.write({ "new.log": "only staged\n" }).git("add", "--force", "new.log");
      worker.write({ "new.log": null });
      return staged("new.log");
    },
  },
  "one side of a conflict in the index": {
    act(worker) {
      const blob = worker.gitBytes(["hash-object", "-w", "--stdin"], { input: "theirs\n" }).toString().trim();
      const input = `0 ${"0".repeat(blob.length)}\ta.txt\n100644 ${blob} 3\ta.txt\n`;
      worker.gitBytes(["update-index", "--index-info"], { input });
      return staged("a.txt");
    },
  },
  "a conflict in which our side is the base's": {
    act(worker) {
      const [ours, theirs] = ["HEAD:a.txt", "HEAD:src/b.txt"].map((name) => worker.git("rev-parse", name));
      const input = `0 ${ours}\ta.txt\n100644 ${ours} 2\ta.txt\n100644 ${theirs} 3\ta.txt\n`;
      worker.gitBytes(["update-index", "--index-info"], { input });
      return staged("a.txt");
    },
  },

  "a commit made after the capture": {
    act(worker) {
      worker.git("commit", "--quiet", "--allow-empty", "--message", "Draft");
      return commits(worker.git("rev-parse", "HEAD"));
    },
  },
  "a commit that only HEAD names": {
    act(worker) {
      const id = aLooseCommit(worker);
      writeFileSync(worker.gitPath("HEAD"), `${id}\n`);
      return commits(id);
    },
  },
  "a commit that was reset away": { act: (worker) => commits(commitAndResetAway(worker)) },
  "a commit that was reset away under core.logAllRefUpdates=false": {
    before: (_t, repo) => repo.config({ "core.logAllRefUpdates": false }),
    act: (worker) => commits(commitAndResetAway(worker)),
  },
  "a commit on only the old side of a reflog entry": {
    act(worker) {
      const id = commitAndResetAway(worker);
      worker.git("reflog", "delete", "HEAD@{1}");
      return commits(id);
    },
  },
  "a commit on only the new side of a reflog entry": {
    act(worker) {
      const id = aLooseCommit(worker);
      appendFileSync(worker.gitPath("logs/HEAD"), `${worker.ready.baseCommit} ${id} No Address 1 +0000\tcommit\n`);
      return commits(id);
    },
  },
  "a commit that only ORIG_HEAD names": {
    act(worker) {
      const id = aLooseCommit(worker);
      worker.git("update-ref", "ORIG_HEAD", id);
      return commits(id);
    },
  },
  "a commit that was reset away, in reftable": {
    since: 45,
    init: ["--ref-format=reftable"],
    act(worker) {
      const id = commitAndResetAway(worker);
      worker.git("reflog", "delete", "HEAD@{1}");
      return commits(id);
    },
  },
  "a missing reflog": {
    act(worker) {
      rmSync(worker.gitPath("logs/HEAD"));
      return { kind: "history-unknown" };
    },
  },
  "a damaged reflog": {
    act(worker) {
      commitAndResetAway(worker);
      const reflog = worker.gitPath("logs/HEAD");
      writeFileSync(reflog, readFileSync(reflog, "latin1").replaceAll(/^./gm, "?"), "latin1");
      return { kind: "history-unknown" };
    },
  },
  ...Object.fromEntries(
    ["refs/worktree/mark", "refs/bisect/bad", "refs/rewritten/onto"].map((ref) => [
      `a ref of its own, ${ref}`,
      {
        act(worker) {
          worker.git("update-ref", ref, aLooseCommit(worker));
          return { kind: "own-refs", refs: listed(ref) };
        },
      },
    ]),
  ),

  "a merge under way": stopping("merge", "merge --no-commit --no-ff --strategy=ours refs/pi-crews/session/worker/1"),
  "a rebase under way": stopping("rebase", "rebase --exec false HEAD~1"),
  "a cherry-pick under way": stopping("cherry-pick", "cherry-pick HEAD"),
  "a series of cherry-picks under way": stopping(
    "cherry-pick",
    "cherry-pick HEAD HEAD~1",
    "update-ref -d CHERRY_PICK_HEAD",
  ),
  "a revert under way": stopping("revert", "revert --no-commit HEAD"),
  "a bisect under way": stopping("bisect", "bisect start"),
  "a rebase by patches under way": {
    act(worker) {
      new WorkTree(worker.gitPath("rebase-apply")).write({ rebasing: "" });
      return underWay("rebase");
    },
  },
  "git am under way": {
    act(worker) {
      worker.write({
        "../mail": "From: A <a@example.invalid>\nSubject: Mail\n\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n",
      });
      worker.tryGit("am", "../mail");
      return underWay("am");
    },
  },
  "work that a merge stashed": {
    act(worker) {
      worker.git("update-ref", "MERGE_AUTOSTASH", "HEAD");
      return underWay("merge");
    },
  },
  "a lock": {
    act(worker) {
      worker.git("worktree", "lock", ".");
      return { kind: "locked" };
    },
  },

  "a file in a submodule's empty folder": {
    before(t, repo) {
      addSubmodule(t, repo);
      repo.git("submodule", "deinit", "--quiet", "--all");
    },
    act(worker) {
      worker.write({ "vendor/lib/fix.log": "x\n" });
      return { kind: "submodule-files", paths: listed("vendor/lib") };
    },
  },
  "an edit in a submodule": {
    before: addSubmodule,
    act(worker) {
      worker.write({ "vendor/lib/lib.txt": "edited\n" });
      return { kind: "submodule-files", paths: listed("vendor/lib") };
    },
  },
  "a stash in a submodule that was emptied": {
    before: addSubmodule,
    act(worker) {
      worker.write({ "vendor/lib/lib.txt": "edited\n" }).git("-C", "vendor/lib", "stash");
      worker.git("submodule", "deinit", "--quiet", "--all");
      return { kind: "submodule-files" };
    },
  },
  "a submodule whose folder is missing": {
    before: addSubmodule,
    async act(worker) {
      await worker.write({ "vendor/lib": null }).capture(2);
      return { kind: "submodule-files", paths: listed("vendor/lib") };
    },
  },
  "a cloned repository that was staged": {
    act(worker) {
      initRepo(worker.at("clone"), { "a.txt": "x\n" });
      worker.git("add", "clone");
      return outsideGit("clone/");
    },
  },
  "a cloned repository": {
    act(worker) {
      initRepo(worker.at("clone"), { "a.txt": "x\n" });
      return outsideGit("clone/");
    },
  },
  "a repository made in a tracked folder": {
    act(worker) {
      initRepo(worker.at("src"), {});
      return outsideGit("src/.git/");
    },
  },
  "a name that git refuses": {
    act(worker) {
      worker.write({ "git~1": "x\n" });
      return outsideGit("git~1");
    },
  },
  "a file past the size limit": {
    act(worker) {
      truncateSync(worker.write({ "huge.bin": "" }).at("huge.bin"), 2e9);
      return files("huge.bin");
    },
  },
};
