// Real git repositories for tests.
//
//   const repo = aRepo(t, { "src/a.txt": "one\n", "run.sh": executable("exit 0\n"), latest: link("src/a.txt") });
//   repo.write({ "src/a.txt": "two\n", "run.sh": null }); // null deletes
//   repo.git("add", "src");
//   const before = repo.state();
//   ...
//   t.deepEqual(repo.state(), before); // files, index, HEAD, branches and stash, byte for byte
//
// Importing this module hides the developer's git settings from this process and from those it starts.
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { devNull, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

for (const name of Object.keys(process.env)) if (name.startsWith("GIT_")) delete process.env[name];
Object.assign(process.env, {
  GIT_CONFIG_GLOBAL: devNull,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_ATTR_NOSYSTEM: "1",
  XDG_CONFIG_HOME: join(tmpdir(), "pi-crews-test-no-config"),
});

const SETTINGS = `
[user]
\tname = Test
\temail = test@example.invalid
[gc]
\tauto = 0
[maintenance]
\tauto = false
`;

export const executable = (content) => ({ content, mode: 0o755 });
export const link = (target) => ({ target });

/** A new empty folder, deleted when the test ends. */
export function tempFolder(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "pi-crews-test-")));
  t.teardown(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Gives `work` a stand-in for `t` with a clean-up of its own: for one case of a property, or outside a test. */
export async function inScope(work) {
  const cleanUps = [];
  try {
    return await work({ teardown: (cleanUp) => cleanUps.unshift(cleanUp) });
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

/** A repository on `main` whose one commit holds `files`. With `files` null it has no commit. */
export function aRepo(t, files = { "README.md": "# Project\n" }, options = {}) {
  return initRepo(join(tempFolder(t), "project"), files, options);
}

/** Like `aRepo`, at a given path. `init` holds more arguments for `git init`; `config` applies before the commit. */
export function initRepo(path, files, { init = [], config = {} } = {}) {
  fs.mkdirSync(path, { recursive: true });
  const repo = new WorkTree(path);
  repo.git("init", "--quiet", "--template=", "--initial-branch=main", ...init);
  repo.useTestSettings().config(config);
  if (files) repo.commit(files, "Start");
  return repo;
}

/** Any folder that git can run in: a checkout, or a child's worktree. */
export class WorkTree {
  constructor(path) {
    this.path = path;
  }

  at(relative) {
    return join(this.path, relative);
  }

  /** Git's output, without its last line break. Throws when git fails. */
  git(...args) {
    return this.gitBytes(args).toString().replace(/\n$/, "");
  }

  gitBytes(args, { input, env } = {}) {
    const options = { cwd: this.path, input, env: { ...process.env, ...env }, stdio: "pipe", maxBuffer: 2 ** 30 };
    return execFileSync("git", args, options);
  }

  /** For a command that may fail: `{ status, stdout, stderr }`. */
  tryGit(...args) {
    return spawnSync("git", args, { cwd: this.path, encoding: "utf8" });
  }

  /** Gives the repository an identity, and stops background maintenance. A clone needs this. */
  useTestSettings() {
    fs.appendFileSync(this.at(".git/config"), SETTINGS);
    return this;
  }

  config(settings) {
    for (const [key, value] of Object.entries(settings)) this.git("config", key, String(value));
    return this;
  }

  /** Each value is text, a Buffer, `executable(...)`, `link(...)`, or null to delete a file or a folder. */
  write(files) {
    for (const [relative, value] of Object.entries(files)) writeEntry(this.at(relative), value);
    return this;
  }

  read(relative) {
    return fs.readFileSync(this.at(relative), "utf8");
  }

  has(relative) {
    return fs.lstatSync(this.at(relative), { throwIfNoEntry: false }) !== undefined;
  }

  /** Writes `files`, commits everything that git does not ignore, and returns the commit's id. */
  commit(files = {}, message = "Change") {
    this.write(files).git("add", "--all");
    this.git("commit", "--quiet", "--allow-empty", "--message", message);
    return this.git("rev-parse", "HEAD");
  }

  /** The lines of `git status --short`, such as " M a.txt". Leaves the index alone. */
  status() {
    return lines(this.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=all"));
  }

  refs(...prefixes) {
    return lines(this.git("for-each-ref", "--format=%(refname)", ...prefixes));
  }

  /** The folders of the linked worktrees that git knows. */
  worktrees() {
    const all = lines(this.git("worktree", "list", "--porcelain")).filter((line) => line.startsWith("worktree "));
    return all.slice(1).map((line) => line.slice("worktree ".length));
  }

  /** The absolute path of a file in the git directory, such as "index" or "logs/HEAD". */
  gitPath(name) {
    return resolve(this.path, this.git("rev-parse", "--git-path", name));
  }

  /** Every file and link on disk, ignored ones included, as path → description. Names have one character per byte. */
  files() {
    return Object.fromEntries(describeFolder(Buffer.from(this.path), ""));
  }

  /** All that belongs to the user, for comparing before and after. */
  state() {
    const index = this.gitPath("index");
    return {
      files: this.files(),
      index: fs.existsSync(index) ? digest(fs.readFileSync(index)) : "none",
      head: this.tryGit("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").stdout,
      refs: this.git("for-each-ref", "refs/heads", "refs/tags", "refs/remotes", "refs/stash"),
    };
  }

  /** What `git fsck --strict` objects to: "" for a sound repository. */
  damage() {
    const { status, stdout, stderr } = this.tryGit("fsck", "--strict", "--no-dangling", "--no-progress");
    const complaints = lines(stdout + stderr).filter((line) => !/^(notice|hint):/.test(line));
    return (status === 0 ? complaints : [`exit ${status}`, ...complaints]).join("\n");
  }
}

export const lines = (text) => text.split("\n").filter((line) => line !== "");

const digest = (bytes) => createHash("sha1").update(bytes).digest("hex");

function writeEntry(path, value) {
  fs.mkdirSync(dirname(path), { recursive: true });
  const isFile = fs.lstatSync(path, { throwIfNoEntry: false })?.isFile();
  // A file is rewritten in place, as most editors and tools do it.
  if (value === null || value.target || !isFile) fs.rmSync(path, { recursive: true, force: true });
  if (value === null) return;
  if (value.target) return fs.symlinkSync(value.target, path);
  fs.writeFileSync(path, value.content ?? value);
  if (value.mode) fs.chmodSync(path, value.mode);
}

function* describeFolder(folder, prefix) {
  for (const name of fs.readdirSync(folder, { encoding: "buffer" })) {
    const relative = prefix + name.toString("latin1");
    if (relative === ".git") continue;
    const path = Buffer.concat([folder, Buffer.from("/"), name]);
    const stat = fs.lstatSync(path);
    if (stat.isDirectory()) yield* describeFolder(path, `${relative}/`);
    else if (stat.isSymbolicLink()) yield [relative, `link to ${fs.readlinkSync(path, "latin1")}`];
    else if (stat.isFile()) yield [relative, `${stat.mode & 0o100 ? "executable" : "file"} ${describeBytes(path)}`];
    else yield [relative, "special"];
  }
}

function describeBytes(path) {
  const bytes = fs.readFileSync(path);
  return bytes.length <= 60 ? JSON.stringify(bytes.toString("latin1")) : digest(bytes);
}
