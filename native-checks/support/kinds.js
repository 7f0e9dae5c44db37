// The kinds of repository that people have. Each one starts from FILES.
//
// make(t)      returns the checkout
// edit(worker) is what the child does besides the usual edits
// needsGit     libgit2 cannot serve this kind
// since        the first 2.x version of git that can make it
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { bytePath } from "../../test/support/gits-answers.js";
import { aRepo, executable, initRepo, link, tempFolder, WorkTree } from "../../test/support/repos.js";

export const FILES = {
  ".gitignore": "*.log\nbuild/\n",
  "README.md": "# Project\n",
  "src/edited.txt": "one\ntwo\nthree\n",
  "src/staged.txt": "as committed\n",
  "src/unstaged.txt": "as committed\n",
  "src/deleted-by-user.txt": "old\n",
  "src/deleted-by-child.txt": "older\n",
  "src/script.sh": "exit 0\n",
  "src/image.bin": Buffer.from([0, 1, 2, 255, 254]),
  "far/away/file.txt": "far\n",
  "far/tool.sh": executable("exit 1\n"),
};

const CRLF = "one\r\ntwo\r\n";

const plain =
  (options, more = {}) =>
  (t) =>
    aRepo(t, { ...FILES, ...more }, options);

function after(change, options, more) {
  return (t) => {
    const repo = plain(options, more)(t);
    change(repo, t);
    return repo;
  };
}

function cloned(...options) {
  return (t) => {
    const origin = aRepo(t, FILES, { config: { "uploadpack.allowFilter": true } });
    origin.commit({ "README.md": "# Project, later\n" });
    const path = join(tempFolder(t), "clone");
    const source = options.includes("--shared") ? origin.path : pathToFileURL(origin.path).href;
    origin.git("clone", "--quiet", ...options, source, path);
    return new WorkTree(path).useTestSettings();
  };
}

function linkedTo(repo, t, ...options) {
  const path = join(tempFolder(t), "linked");
  repo.git("worktree", "add", "--quiet", ...options, "-b", "topic", path);
  return new WorkTree(path);
}

export function addSubmodule(t, repo, path = "vendor/lib") {
  const library = aRepo(t, { "lib.txt": "library\n" });
  repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", library.path, path);
  repo.commit();
  return new WorkTree(repo.at(path)).config({ "user.name": "Test", "user.email": "test@example.invalid" });
}

/** The files of a worktree's filled submodule, as `files()` describes them. */
const filledWith = (text) => (worker) => ({
  "vendor/lib/.git": worker.files()["vendor/lib/.git"],
  "vendor/lib/lib.txt": `file ${JSON.stringify(text)}`,
});

function inConflict(...command) {
  return after((repo) => {
    repo.git("switch", "--quiet", "--create", "other");
    repo.commit({ "README.md": "theirs\n", "far/away/file.txt": "theirs\n" });
    repo.git("switch", "--quiet", "main");
    repo.commit({ "README.md": "ours\n", "far/away/file.txt": null });
    repo.tryGit(...command, "other");
  });
}

const lineEndings = (autocrlf, more = {}) => ({
  name: `core.autocrlf=${autocrlf}${more["core.safecrlf"] ? " and core.safecrlf" : ""}`,
  make: after(
    (repo) => {
      repo.config({ "core.autocrlf": autocrlf }).commit({ "stored-as-lf.txt": CRLF });
      repo.config(more).write({ "stored-as-crlf.txt": `${CRLF}user\r\n`, "mixed.txt": "one\r\ntwo\n" });
    },
    {},
    { "stored-as-crlf.txt": CRLF, "untouched-crlf.txt": CRLF },
  ),
  edit: (worker) =>
    worker.write({
      "stored-as-crlf.txt": `${CRLF}child\r\n`,
      "stored-as-lf.txt": `${CRLF}child\r\n`,
      "new-crlf.txt": CRLF,
    }),
  setAside: autocrlf === "true" ? ["src/stray.txt"] : undefined,
});

const ODD_NAMES = [
  "with space",
  " leading",
  "trailing ",
  "new\nline",
  "tab\there",
  'quote"s',
  "back\\slash",
  "-dash",
  "--force",
  ":colon",
  ":(top)magic",
  "star*",
  "[bracket]",
  "#hash",
  "!bang",
  "$(touch x)",
  "caf\u00e9",
  "日本語/ファイル",
  "😀",
  "\ufeffmark",
  "a.b/c",
  "a/b",
  "a-b",
  "a0",
  "__proto__/constructor",
  ".gitx",
  "x".repeat(250),
];
const oddFiles = (folder, content) => Object.fromEntries(ODD_NAMES.map((name) => [folder + name, content]));

export const KINDS = [
  { name: "a plain repository", make: plain() },
  { name: "a packed repository", make: after((repo) => repo.git("gc", "--quiet", "--prune=now")) },
  { name: "a detached HEAD", make: after((repo) => repo.git("switch", "--quiet", "--detach")) },
  { name: "no commits", make: (t) => aRepo(t, null).write(FILES) },
  { name: "an unborn branch", make: after((repo) => repo.git("checkout", "--quiet", "--orphan", "fresh")) },
  { name: "no index file", make: after((repo) => repo.write({ ".git/index": null })) },
  { name: "no identity", make: after((repo) => repo.git("config", "--remove-section", "user")) },
  { name: "a path with odd characters", make: (t) => initRepo(join(tempFolder(t), 'my "pro:ject" é *'), FILES) },
  { name: "a linked worktree", make: (t) => linkedTo(plain()(t), t) },
  {
    name: "a worktree of a bare repository",
    make(t) {
      const bare = new WorkTree(join(tempFolder(t), "bare.git"));
      plain()(t).git("clone", "--quiet", "--bare", ".", bare.path);
      return linkedTo(bare, t);
    },
  },
  {
    name: "relative worktree paths",
    since: 48,
    needsGit: true,
    make: (t) => linkedTo(plain()(t), t, "--relative-paths"),
  },
  {
    name: "a separate git directory",
    make: after((repo, t) => repo.git("init", "--quiet", "--separate-git-dir", join(tempFolder(t), "git"))),
  },
  {
    name: "a checkout that is itself a submodule",
    make(t) {
      const submodule = addSubmodule(t, aRepo(t));
      submodule.commit(FILES);
      return submodule;
    },
  },
  { name: "a submodule", make: after((repo, t) => addSubmodule(t, repo)), alsoFiles: filledWith("library\n") },
  {
    name: "a submodule that moved on and is dirty",
    alsoFiles: filledWith("dirty\n"),
    status: [" M vendor/lib"],
    make: after((repo, t) => {
      const submodule = addSubmodule(t, repo);
      submodule.commit({ "lib.txt": "newer\n" });
      submodule.write({ "lib.txt": "dirty\n" });
    }),
  },
  {
    name: "a submodule that is not set up",
    make: after((repo, t) => {
      addSubmodule(t, repo);
      repo.git("submodule", "deinit", "--quiet", "--all");
    }),
  },
  {
    name: "nested repositories",
    make: after((repo) => {
      initRepo(repo.at("nested/committed"), { "a.txt": "a\n" });
      initRepo(repo.at("nested/unborn"), null).write({ "b.txt": "b\n" });
      repo.write({ "nested/neighbour.txt": "saved\n" });
    }),
  },
  { name: "a shallow clone", make: cloned("--depth=1") },
  { name: "borrowed objects", make: cloned("--shared") },
  { name: "a partial clone", needsGit: true, make: cloned("--filter=blob:none") },
  {
    name: "a sparse partial clone",
    needsGit: true,
    make(t) {
      const repo = cloned("--filter=blob:none", "--sparse")(t);
      repo.git("sparse-checkout", "set", "src");
      return repo;
    },
  },
  { name: "a sparse checkout", make: after((repo) => repo.git("sparse-checkout", "set", "--cone", "src")) },
  {
    name: "a sparse checkout by patterns",
    since: 35,
    make: after((repo) => repo.git("sparse-checkout", "set", "--no-cone", "/*", "!/far/away")),
  },
  {
    name: "a sparse index, with files written outside it",
    since: 35,
    make: after((repo) => {
      repo.git("sparse-checkout", "set", "--cone", "--sparse-index", "src");
      repo.write({ "far/by-user.txt": "user\n" });
    }),
    edit: (worker) => worker.write({ "far/away/file.txt": "child\n", "far/by-child.txt": "child\n" }),
  },
  { name: "a split index", make: plain({ config: { "core.splitIndex": true } }) },
  { name: "feature.manyFiles", make: plain({ config: { "feature.manyFiles": true } }) },
  {
    name: "edits hidden by index flags",
    make: after((repo) => {
      repo.git("update-index", "--assume-unchanged", "README.md");
      repo.git("update-index", "--skip-worktree", "far/tool.sh");
      repo.write({ "README.md": "hidden\n", "far/tool.sh": "hidden too\n" });
    }),
  },
  {
    name: "files added with intent, or by force",
    make: after((repo) => {
      repo.write({
        "later.txt": "later\n",
        "kept.log": "tracked\n",
        "build/kept.txt": "tracked\n",
        "build/out": "no\n",
      });
      repo.git("add", "--intent-to-add", "later.txt");
      repo.git("add", "--force", "kept.log", "build/kept.txt");
    }),
    edit: (worker) => worker.write({ "kept.log": "edited\n", "build/kept.txt": "edited\n" }),
  },
  {
    name: "ignore rules in layers",
    make: after((repo, t) => {
      const global = new WorkTree(tempFolder(t)).write({ ignore: "*.swp\n" });
      repo.config({ "core.excludesFile": global.at("ignore") });
      repo.write({ ".git/info/exclude": "private/\n", "sub/.gitignore": "\ufeff!keep.log\r\n" });
      repo.write({ "sub/keep.log": "kept\n", "sub/drop.log": "no\n", "private/a": "no\n", "a.swp": "no\n" });
    }),
    edit: (worker) => worker.write({ "sub/deeper/keep.log": "kept\n" }),
  },
  { name: "a merge in conflict", make: inConflict("merge") },
  { name: "a rebase in conflict", make: inConflict("rebase") },
  {
    name: "a replaced commit",
    make: after((repo) => repo.git("replace", repo.commit({ "README.md": "# Second\n" }), "HEAD~1")),
  },
  { name: "reftable", since: 45, needsGit: true, make: plain({ init: ["--ref-format=reftable"] }) },
  { name: "SHA-256", needsGit: true, make: plain({ init: ["--object-format=sha256"] }) },
  { name: "a group-shared repository", needsGit: true, make: plain({ init: ["--shared=group"] }) },
  ...["true", "input", "false"].map((autocrlf) => lineEndings(autocrlf)),
  lineEndings("true", { "core.safecrlf": true }),
  {
    name: "line-ending, ident and encoding attributes",
    make: plain(
      {},
      {
        ".gitattributes": "* text=auto\n*.bat eol=crlf\n*.c ident\n*.ps1 working-tree-encoding=UTF-16LE\n",
        "run.bat": CRLF,
        "main.c": "/* $Id$ */\n",
        "run.ps1": Buffer.from("one\n", "utf16le"),
      },
    ),
    edit: (worker) =>
      worker.write({
        "run.bat": `${CRLF}more\r\n`,
        "main.c": "/* $Id: 123 $ */\nmore\n",
        "run.ps1": Buffer.from("one\ntwo\n", "utf16le"),
      }),
  },
  {
    name: "a clean and smudge filter",
    make: plain(
      { config: { "filter.rot.clean": "tr a-z n-za-m", "filter.rot.smudge": "tr a-z n-za-m" } },
      { ".gitattributes": "src/*.txt filter=rot\n" },
    ),
  },
  {
    name: "Git LFS",
    make: after((repo) => {
      repo.git("lfs", "install", "--local");
      repo.commit({ ".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n", "a.psd": "\0a", "b.psd": "\0b" });
      repo.write({ "b.psd": "\0user" });
    }),
    edit: (worker) => worker.write({ "a.psd": "\0child", "c.psd": "\0new" }),
  },
  {
    name: "git-crypt",
    make: after((repo) => {
      repo.git("crypt", "init");
      repo.commit({ ".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "a.key": "a\n", "b.key": "b\n" });
      repo.write({ "b.key": "user\n" });
    }),
    edit: (worker) => worker.write({ "a.key": "child\n", "c.key": "new\n" }),
  },
  {
    name: "symbolic links",
    make: after(
      (repo) => repo.write({ retargeted: link("far"), "far/away": link("../src"), outside: link("/nowhere") }),
      {},
      { retargeted: link("src"), loop: link("loop"), folder: link("src"), file: link("README.md") },
    ),
    edit: (worker) =>
      worker.write({ file: "now a file\n", "README.md": link("file"), folder: null, "folder/a": "a\n" }),
  },
  {
    name: "files and folders that change places",
    make: after((repo) => repo.write({ "far/away": "now a file\n", "README.md": null, "README.md/inner": "inner\n" })),
    edit: (worker) => worker.write({ "far/away": null, "far/away/back": "back\n", "README.md": "a file again\n" }),
  },
  {
    name: "empty files and folders, and narrow permissions",
    make: after((repo) => {
      mkdirSync(repo.at("hollow/inside"), { recursive: true });
      repo.write({ empty: "", "private.txt": "private\n", "read-only.txt": "read-only\n" });
      repo.git("add", "private.txt");
      chmodSync(repo.at("private.txt"), 0o400);
      chmodSync(repo.at("read-only.txt"), 0o444);
      chmodSync(repo.at("README.md"), 0o654);
    }),
    edit: (worker) => mkdirSync(worker.at("also/hollow"), { recursive: true }),
  },
  {
    name: "odd file names",
    make: after((repo) => repo.write(oddFiles("untracked/", "user\n")), {}, oddFiles("", "committed\n")),
    edit: (worker) => worker.write({ ...oddFiles("", "child\n"), ...oddFiles("new/", "new\n") }),
  },
  {
    name: "untouched names that are not UTF-8",
    linuxOnly: true,
    make: after((repo) => {
      writeByBytes(repo, ["src/caf\xe9.txt", "\xff\xfe/a.txt"], "committed\n");
      repo.commit();
    }),
  },
  {
    name: "changed names that are not UTF-8",
    linuxOnly: true,
    make: after((repo) => writeByBytes(repo, ["caf\xe9.txt", "caf\xe8.txt", "\xff\xfe/a.txt"], "user\n")),
    edit: (worker) => writeByBytes(worker, ["caf\xe9.txt", "\xff\xfe/\x80"], "child\n"),
  },
  {
    name: "thousands of files",
    make(t) {
      const many = (count, content) =>
        Object.fromEntries(Array.from({ length: count }, (_, n) => [`many/${n % 7}/${n % 53}/${n}.txt`, content(n)]));
      const repo = aRepo(t, { ...FILES, ...many(5000, (n) => `${n % 50}\n`), "large.bin": Buffer.alloc(9e6, "large") });
      return repo.write(many(300, (n) => `user ${n}\n`));
    },
    edit: (worker) => worker.write({ "many/3": null, "many/0/0/0.txt": "child\n" }),
  },
];

function writeByBytes(tree, names, content) {
  for (const name of names) {
    mkdirSync(bytePath(tree, dirname(name)), { recursive: true });
    writeFileSync(bytePath(tree, name), content);
  }
}
