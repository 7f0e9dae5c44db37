import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { appendFileSync, chmodSync, existsSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import test from "ava";
import { atStep, aWorker, failsWith, listed, STEP_CHANNEL } from "../../support/engine.js";
import { aRepo, executable, link, tempFolder, WorkTree } from "../../support/repos.js";

const IGNORING = { ".gitignore": "node_modules\n.env*\nbuild/*\n!build/.keep\n.venv/\n", "build/.keep": "" };
const ignoredIn = (worker) => Object.keys(worker.files()).filter((name) => !(name in IGNORING));

test("an empty list copies nothing, and the missing dependency folders are named", async (t) => {
  const worker = await aWorker(
    t,
    aRepo(t, IGNORING).write({
      "node_modules/a/index.js": "a\n",
      ".env": "KEY=1\n",
      ".git/info/exclude": ".worktreeinclude",
      ".worktreeinclude": ".env",
    }),
    { includes: [] },
  );
  t.deepEqual(ignoredIn(worker), []);
  t.deepEqual(worker.ready.missingDependencies, ["node_modules"]);
});

test("listed paths are copied where they exist and are ignored, as separate files", async (t) => {
  const repo = aRepo(t, IGNORING).write({
    "node_modules/a/index.js": "a\n",
    "node_modules/a/cli": executable("#!/bin/sh\n"),
    "node_modules/.bin/a": link("../a/cli"),
    ".env": "KEY=1\n",
    ".env.local": "KEY=2\n",
    "build/out.o": "o\n",
  });
  const worker = await aWorker(t, repo, { includes: ["node_modules/", "node_modules/a", "./.env", "absent", "build"] });
  const { ".env.local": _notListed, "build/out.o": _inTrackedFolder, ...expected } = repo.files();
  t.deepEqual(worker.files(), expected);
  t.deepEqual([worker.status(), worker.ready.missingDependencies], [[], []]);
  worker.write({ "node_modules/a/index.js": "edited\n" });
  t.is(repo.read("node_modules/a/index.js"), "a\n");
});

test("an entry may be a glob, or a path inside an ignored folder", async (t) => {
  const files = { ".env": "1", ".env.local": "2", "app/.env": "3", "build/a.o": "4", "node_modules/a/x": "5" };
  const repo = aRepo(t, IGNORING).write({ ...files, "build/a.d": "no", "node_modules/b/x": "no" });
  const worker = await aWorker(t, repo, { includes: ["**/.env*", "build/*.o", "node_modules/a"] });
  t.deepEqual(ignoredIn(worker).sort(), Object.keys(files));
});

for (const rule of ["node_modules/*", "**/node_modules/**"]) {
  test(`a folder whose whole content is ignored by ${rule} counts as ignored`, async (t) => {
    const repo = aRepo(t, { ".gitignore": `${rule}\n` }).write({ "node_modules/a/index.js": "a\n" });
    t.deepEqual((await aWorker(t, repo, { name: "bare", includes: [] })).ready.missingDependencies, ["node_modules"]);
    for (const [name, includes] of [["listed", ["node_modules"]], ["default"]]) {
      const worker = await aWorker(t, repo, { name, includes });
      t.deepEqual([worker.files(), worker.ready.missingDependencies], [repo.files(), []]);
    }
  });
}

test("a copied secret is private, keeps its permissions, and is deleted with the worktree", async (t) => {
  const repo = aRepo(t, IGNORING).write({ ".env": { content: "KEY=1\n", mode: 0o600 } });
  const worker = await aWorker(t, repo, { includes: [".env"] });
  t.is(statSync(worker.at(".env")).mode & 0o777, 0o600);
  t.is(statSync(worker.place.folder).mode & 0o777, 0o700);
  t.deepEqual((await worker.capture()).notInPatch, listed());
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  t.false(existsSync(worker.leftovers.path));
});

test("a copy that the child changed is named, and set aside at removal", async (t) => {
  const repo = aRepo(t, IGNORING).write({ ".env": "KEY=1\n", "build/data/a": "a\n", "build/data/b": "b\n" });
  const worker = await aWorker(t, repo, { includes: [".env", "build/data"] });
  worker.write({ ".env": "KEY=2\n", "build/data/b": "B\n", "build/data/c": "c\n" });
  t.deepEqual((await worker.capture()).notInPatch, listed(".env", "build/data/b", "build/data/c"));
  t.like(await worker.remove(), { outcome: "removed" });
  t.like(worker.leftovers.files(), {
    ".env": 'file "KEY=2\\n"',
    "build/data/b": 'file "B\\n"',
    "build/data/c": 'file "c\\n"',
  });
});

const UNCOVERING = {
  "empties .gitignore": (worker) => worker.write({ ".gitignore": "" }),
  "stages them by force": (worker) => worker.git("add", "--force", "."),
};

for (const [name, uncover] of Object.entries(UNCOVERING)) {
  test(`copies stay out of the patch when the child ${name}`, async (t) => {
    const repo = aRepo(t, IGNORING).write({ ".env": "KEY=1\n", "node_modules/a/index.js": "a\n" });
    const worker = await aWorker(t, repo, { includes: [".env", "node_modules"] });
    uncover(worker.write({ "node_modules/b/index.js": "installed later\n" }));
    const { commit } = await worker.capture();
    t.is(repo.git("ls-tree", "-r", "--name-only", commit), ".gitignore\nbuild/.keep");
  });
}

test("an absolute link into the checkout is aimed at the worktree, and other links keep their destination", async (t) => {
  const repo = aRepo(t, { ...IGNORING, "packages/a/index.js": "a\n" });
  repo.write({
    "node_modules/inside": link(repo.at("packages/a")),
    "node_modules/top": link(repo.path),
    "node_modules/neighbour": link(`${repo.path}-other/a`),
    "node_modules/beside": link("../../shared"),
    "node_modules/back": link(`../../${basename(repo.path)}/packages/a`),
  });
  const worker = await aWorker(t, repo, { includes: ["node_modules"] });
  t.is(realpathSync(worker.at("node_modules/inside")), worker.at("packages/a"));
  t.is(realpathSync(worker.at("node_modules/top")), worker.path);
  t.is(readlinkSync(worker.at("node_modules/neighbour")), `${repo.path}-other/a`);
  t.is(readlinkSync(worker.at("node_modules/beside")), join(repo.path, "../shared"));
  t.is(realpathSync(worker.at("node_modules/back")), worker.at("packages/a"));
});

test("an entry never reaches through a link to write outside the worktree", async (t) => {
  const outside = new WorkTree(tempFolder(t)).write({ ".env": "outside\n" });
  const repo = aRepo(t, { ...IGNORING, shared: link(outside.path) });
  const { ctimeMs } = statSync(outside.at(".env"));
  const worker = await aWorker(t, repo, { includes: ["shared/.env", "*/.env"] });
  t.like(await worker.remove(), { outcome: "removed" });
  t.is(statSync(outside.at(".env")).ctimeMs, ctimeMs);
});

test("by default, dependency folders at any depth are copied, and no other ignored file", async (t) => {
  const tracked = {
    ".gitignore": "node_modules\n/vendor\n/ruby/vendor/bundle\n*.o\n.env\ndist\nenv/\nPods\n",
    "c/vendor/lib.c": "c\n",
    "ruby/vendor/.keep": "",
    "packages/a/package.json": "{}",
  };
  const dependencies = {
    "node_modules/a/index.js": "a\n",
    "packages/a/node_modules/b/index.js": "b\n",
    "vendor/autoload.php": "php\n",
    "ruby/vendor/bundle/gem.rb": "rb\n",
    "api/env/pyvenv.cfg": "",
    "tools/py/.gitignore": "*\n",
    "tools/py/pyvenv.cfg": "",
  };
  const others = { ".env": "KEY=1\n", "c/vendor/lib.o": "o\n", "dist/node_modules/x": "x\n", "Pods/a": "a\n" };
  const worker = await aWorker(t, aRepo(t, tracked).write({ ...dependencies, ...others }));
  t.deepEqual(Object.keys(worker.files()).sort(), Object.keys({ ...tracked, ...dependencies }).sort());
  t.deepEqual([worker.status(), worker.ready.missingDependencies], [[], ["Pods"]]);

  worker.write({ "vendor/autoload.php": "fixed\n", "ruby/vendor/new.rb": "new\n" });
  t.like(await worker.capture(), { changed: listed("ruby/vendor/new.rb"), notInPatch: listed("vendor/autoload.php") });
  await worker.remove();
  t.deepEqual(Object.keys(worker.leftovers.files()), ["vendor/autoload.php"]);
});

test("ignored lock files come along by default, and an unchanged one is no leftover", async (t) => {
  const locks = { "Cargo.lock": "version = 4\n", "web/package-lock.json": "{}\n" };
  const repo = aRepo(t, { ".gitignore": "*.lock\npackage-lock.json\n", "web/package.json": "{}" });
  const worker = await aWorker(t, repo.write({ ...locks, "server.lock": "123\n" }));
  t.deepEqual(
    [...Object.keys(locks).map((path) => worker.read(path)), worker.has("server.lock")],
    [...Object.values(locks), false],
  );
  t.like(await worker.remove(), { outcome: "removed" });
  t.false(existsSync(worker.leftovers.path));
  t.false((await aWorker(t, repo, { includes: [] })).has("Cargo.lock"));
});

test("a dependency folder that is a link comes with its destination, unless that lies outside the checkout", async (t) => {
  const outside = new WorkTree(tempFolder(t)).write({ "pyvenv.cfg": "" });
  const repo = aRepo(t, { ".gitignore": "tools/\n*venv\nnode_modules\n" });
  repo.write({ "tools/run.sh": "x\n", "tools/env/pyvenv.cfg": "", venv: link(repo.at("tools/env")) });
  repo.write({ ".venv": link(outside.path), node_modules: link(outside.path) });
  for (const [name, includes] of [["listed", ["venv", ".venv"]], ["default"]]) {
    const worker = await aWorker(t, repo, { name, includes });
    t.deepEqual(Object.keys(worker.files()).sort(), [".gitignore", "tools/env/pyvenv.cfg", "venv"]);
    t.is(realpathSync(worker.at("venv")), worker.at("tools/env"));
    t.deepEqual(worker.ready.missingDependencies, [".venv", "node_modules"]);
  }
});

const RULES = ["# Local settings", ".env*", "!.env.prod", "", "/config/", "build/**/*.json", "notes.txt", "mit ä"];
const SAVED_AS = {
  "git reads it": RULES.join("\n"),
  "Windows saves it": `\ufeff${RULES.slice(1).join("\r\n")}\r\n`,
  "people type it": RULES.map((rule) => `  ${rule.replace(/^\//, "./")} \t\n`).join(""),
};

for (const [how, text] of Object.entries(SAVED_AS)) {
  test(`.worktreeinclude adds the ignored paths that it lists, written as ${how}`, async (t) => {
    const tracked = { ".gitignore": ".env*\n*.local\nbuild\nnode_modules\nmit*\n", "config/app": "", "app/a": "" };
    const copied = [".env", "app/.env.test", "config/db.local", "build/a/b.json", "node_modules/a/.env", "notes.txt"];
    const others = [".env.prod", "app/config/db.local", "build/a/b.js"];
    const repo = aRepo(t, { ...tracked, ".worktreeinclude": text });
    repo.write(Object.fromEntries([...copied, ...others, "mit ä"].map((path) => [path, `${path}\n`])));
    const worker = await aWorker(t, repo);
    t.deepEqual(
      [...copied, ...others, "mit ä"].filter((path) => worker.has(path)),
      [...copied, "mit ä"],
    );
    // A listed file that is not ignored stays an ordinary one.
    t.like(await worker.write({ "notes.txt": "edited\n" }).capture(), { changed: listed("notes.txt") });
    await worker.remove();
    t.false(existsSync(worker.leftovers.path));
  });
}

test("a .worktreeinclude in another encoding is refused, with the way out", async (t) => {
  const repo = aRepo(t, { ...IGNORING, ".worktreeinclude": Buffer.from("\ufeff.env*\r\n", "utf16le") });
  await failsWith(t, aWorker(t, repo), { code: "CONFIG_INVALID", text: /\.worktreeinclude .* Save it as UTF-8/ });
});

for (const [version, hooksPath, rule] of [
  ["husky 9", ".husky/_", "*\n"],
  ["a rule at the top", "./.husky/_/", ""],
]) {
  test(`a hooks folder that is ignored as by ${version} comes along whatever is listed, and its hooks run`, async (t) => {
    const repo = aRepo(t, { ".gitignore": rule ? "" : ".husky/_\n", ".husky/pre-commit": "pwd > ran\n" });
    repo.write({ ".husky/_/.gitignore": rule, ".husky/_/pre-commit": executable("#!/bin/sh\nsh .husky/pre-commit\n") });
    const worker = await aWorker(t, repo.config({ "core.hooksPath": hooksPath }), { includes: [] });
    worker.git("commit", "--quiet", "--allow-empty", "--message", "Work");
    t.is(worker.read("ran"), `${worker.path}\n`);
    t.like(await worker.capture(), { changed: listed("ran"), notInPatch: listed() });
    await worker.remove();
    t.false(existsSync(worker.leftovers.path));
  });
}

test("a private folder stays private", async (t) => {
  const repo = aRepo(t, IGNORING).write({ "build/keys/a": "a\n", "node_modules/own/a": "a\n" });
  for (const folder of ["build/keys", "node_modules/own"]) chmodSync(repo.at(folder), 0o700);
  const worker = await aWorker(t, repo, { includes: ["build/keys/a", "node_modules"] });
  for (const folder of ["build/keys", "node_modules/own"]) t.is(statSync(worker.at(folder)).mode & 0o777, 0o700);
});

test.serial("a file that changes while it is copied is copied again, and one that never stops is named", async (t) => {
  const files = Object.fromEntries(["edited", "gone", "folder", "busy"].map((name) => [`node_modules/${name}`, "1\n"]));
  const repo = aRepo(t, IGNORING).write(files);
  const change = { "node_modules/edited": "2\n", "node_modules/gone": null, "node_modules/folder": null };
  atStep(t, "worktree:listed", () => repo.write(change).write({ "node_modules/folder/a": "a\n" }));
  const keepWriting = (step) => step === "worktree:listed" && appendFileSync(repo.at("node_modules/busy"), "more\n");
  subscribe(STEP_CHANNEL, keepWriting);
  t.teardown(() => unsubscribe(STEP_CHANNEL, keepWriting));
  const worker = await aWorker(t, repo);
  t.deepEqual(worker.files(), repo.write({ "node_modules/busy": null }).files());
  t.deepEqual(worker.ready.leftOut, ["node_modules/busy"]);
  t.deepEqual((await worker.capture()).notInPatch, listed());
});
