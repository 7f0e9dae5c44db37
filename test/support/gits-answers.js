// What the git command line says, worked out without any of the engine's code.
import { execFileSync } from "node:child_process";
import { lstatSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const [major, minor] = execFileSync("git", ["version"], { encoding: "utf8" }).match(/\d+/g).map(Number);

export const gitIsAtLeast = (wantedMinor) => major > 2 || minor >= wantedMinor;

/** The NUL-separated records of a git command, with one character per byte. */
export const records = (tree, args, options) =>
  tree.gitBytes(args, options).toString("latin1").split("\0").slice(0, -1);

export const asInput = (list) => Buffer.from(list.map((record) => `${record}\0`).join(""), "latin1");

export const bytePath = (tree, name) => Buffer.concat([Buffer.from(`${tree.path}/`), Buffer.from(name, "latin1")]);

function withScratchIndex(work) {
  const folder = mkdtempSync(join(tmpdir(), "pi-crews-test-"));
  try {
    return work({ GIT_INDEX_FILE: join(folder, "index") });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const READ_EVERYTHING = ["core.safecrlf=false", "core.sparseCheckout=false", "core.splitIndex=false"].flatMap(
  (setting) => ["-c", setting],
);

/**
 * The tree that `git add --all` makes of the files on disk, from an index with no stat data, so that every file is read.
 * Absent paths outside a sparse checkout stay, and untracked repositories are left out.
 */
export function treeOnDisk(tree) {
  const entries = records(tree, ["ls-files", "-z", "--stage", "-t"]);
  const outsideCheckout = entries
    .filter((entry) => entry.startsWith("S") && tree.tryGit("config", "core.sparseCheckout").stdout === "true\n")
    .map((entry) => entry.slice(entry.indexOf("\t") + 1))
    .filter((name) => !lstatSync(bytePath(tree, name), { throwIfNoEntry: false }));
  const repositories = records(tree, ["ls-files", "-z", "--others", "--exclude-standard"]).filter((name) =>
    name.endsWith("/"),
  );
  return withScratchIndex((env) => {
    const run = (args, input = []) => tree.gitBytes([...READ_EVERYTHING, ...args], { env, input: asInput(input) });
    run(
      ["update-index", "-z", "--index-info"],
      entries.map((entry) => entry.slice(2)),
    );
    if (outsideCheckout.length > 0) run(["update-index", "-z", "--skip-worktree", "--stdin"], outsideCheckout);
    run(["add", "--all", "--", ".", ...repositories.map((name) => `:(exclude,literal)${name}`)]);
    return run(["write-tree"]).toString().trim();
  });
}

/** The tree that a patch file makes of a commit. */
export function treeAfterPatch(repo, commit, patchPath) {
  return withScratchIndex((env) => {
    const run = (...args) => repo.gitBytes([...READ_EVERYTHING, ...args], { env });
    run("read-tree", commit);
    if (lstatSync(patchPath).size > 0) run("apply", "--cached", "--binary", "--whitespace=nowarn", patchPath);
    return run("write-tree").toString().trim();
  });
}

/** Like `tree.files()`, without ignored files, submodules and nested repositories. */
export function filesGitSees(tree) {
  const seen = new Set(records(tree, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]));
  return Object.fromEntries(Object.entries(tree.files()).filter(([name]) => seen.has(name)));
}

export const treeOf = (repo, commit) => repo.git("rev-parse", `${commit}^{tree}`);
