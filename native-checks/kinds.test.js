// One whole life of a worktree in each kind of repository, on each object store, against git's own answers.
import test from "ava";
import { aPlace, aWorker, listed, NO_TRACES, tracesOf, withVariables } from "../test/support/engine.js";
import { filesGitSees, gitIsAtLeast, treeAfterPatch, treeOf, treeOnDisk } from "../test/support/gits-answers.js";
import { bundlePath } from "../test/support/records.js";
import { executable } from "../test/support/repos.js";
import { KINDS } from "./support/kinds.js";

function editAsUser(repo) {
  repo.write({ "src/staged.txt": "staged\n" }).git("-c", "core.safecrlf=false", "add", "src/staged.txt");
  repo.write({
    "src/staged.txt": "staged, then edited\n",
    "src/unstaged.txt": "unstaged\n",
    "src/deleted-by-user.txt": null,
    "src/untracked/new.txt": "untracked\n",
    "ignored.log": "ignored\n",
  });
}

function editAsChild(worker) {
  worker.write({
    "src/edited.txt": Buffer.from("one\ncaf\xe9 \nthree", "latin1"),
    "src/image.bin": Buffer.from([0, 9, 8, 255]),
    "src/script.sh": executable("exit 0\n"),
    "src/deleted-by-child.txt": null,
    "src/added/by-child.txt": "child\n",
  });
}

function commitAsChild(worker, ...options) {
  const settings = ["user.name=Child", "user.email=child@example.invalid", "core.safecrlf=false"];
  worker.git(
    ...settings.flatMap((setting) => ["-c", setting]),
    "commit",
    "--allow-empty",
    "--message=Work",
    ...options,
  );
}

async function agreesWithGit(t, kind, repo) {
  editAsUser(repo);
  const before = repo.state();

  const worker = await aWorker(t, repo);
  const { baseCommit } = worker.ready;
  t.is(treeOf(repo, baseCommit), treeOnDisk(repo), "the snapshot");
  t.deepEqual(worker.files(), { ...filesGitSees(repo), ...kind.alsoFiles?.(worker) }, "the files of the worktree");
  t.deepEqual(worker.status(), kind.status ?? [], "the status of the worktree");
  t.deepEqual(await worker.judge(), { outcome: "removable" });

  editAsChild(worker);
  kind.edit?.(worker);
  commitAsChild(worker, "--all");
  const result = await worker.capture();
  t.is(treeOf(repo, result.ref), treeOnDisk(worker), "the result");
  t.is(treeAfterPatch(repo, baseCommit, result.patchPath), result.tree, "the patch");
  t.deepEqual(result.notInPatch, listed());
  repo.git("bundle", "unbundle", bundlePath(worker.place, 1));
  t.deepEqual(await worker.judge(), { outcome: "removable" });

  commitAsChild(worker.write({ "src/stray.txt": "unsaved\n" }));
  const onlyHere = [worker.git("rev-parse", "HEAD"), treeOnDisk(worker)];
  t.like(await worker.remove(), { reasons: [{ kind: "changed-files" }, { kind: "unsaved-commits" }] });
  const { salvaged, leftovers, ...removal } = await worker.remove({ salvage: true });
  t.deepEqual(removal, { outcome: "removed" });
  t.deepEqual(leftovers?.paths.paths, kind.setAside, "the files whose bytes git would not give back");
  t.deepEqual([repo.git("rev-parse", salvaged.at(-1)), treeOf(repo, salvaged[0])], onlyHere, "the salvage");

  t.is(repo.damage(), "");
  t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
  t.deepEqual(repo.state(), before);
}

for (const kind of KINDS) {
  const canBeMade = gitIsAtLeast(kind.since ?? 0) && (!kind.linuxOnly || process.platform === "linux");
  const check = canBeMade ? test.serial : test.serial.skip;
  const expected = kind.needsGit ? "git" : "libgit2";

  check(`${kind.name}: by default the engine uses ${expected}, and agrees with git`, async (t) => {
    const repo = kind.make(t);
    t.like(await aPlace(t, repo.path).repository.objectStore(), { kind: expected });
    await agreesWithGit(t, kind, repo);
  });

  if (kind.needsGit) continue;
  check(`${kind.name}: on the git store the engine agrees with git`, (t) =>
    withVariables({ PI_CREWS_STORE: "git" }, () => agreesWithGit(t, kind, kind.make(t))),
  );
}
