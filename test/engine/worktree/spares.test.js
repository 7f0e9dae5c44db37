import { execFileSync, spawn } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { seeded } from "../../support/edits.js";
import { aPlace, aWorker, listed, startWorker } from "../../support/engine.js";
import { aRepo, inScope, lines, link, tempFolder, WorkTree } from "../../support/repos.js";
import { aSmallDisk } from "../../support/small-disk.js";
import { aLargeProject, DEPENDENCIES, SOURCES, sparesDeleted, sparesOf } from "../../support/spares.js";

const FILES = Object.keys({ ...SOURCES, ...DEPENDENCIES }).filter((path) => !/^(\.gitignore|untouched)$/.test(path));
const FOLDERS = ["src", "src/deep", "lib", "node_modules/dep", "node_modules/dep/deep", "vendor", "vendor/gem"];
const KEPT = ["untouched", "node_modules/many/1"];

/** Shell commands on the file `$F` and the folder `$D`. One that finds nothing to work on fails, and that is a step too. */
const ANYONES = [
  "test -L $F || { cp -p $F t && tr a-z A-Z < t > $F && touch -r t $F; rm t; }",
  "test -L $F || echo more >> $F",
  "test -L $F || chmod +x $F",
  "test -L $F || chmod 600 $F",
  "rm $F",
  "rm -r $F && ln -s untouched $F",
  "rm $F && mkdir $F && echo inner > $F/inner",
  "rm -r $D",
  "rm -r $D && echo file > $D",
  "mkdir -p $D/empty/empty",
  "echo new > $D/new",
  "echo log > $D/build.log",
  "mv src t && mv lib src; mv t lib",
  "echo KEY=1 > .env",
  "git add -A && git commit -qm Step",
  "git stash -q",
];
const CHILDS = [
  ...ANYONES,
  "rm -r $D && ln -s $OUTSIDE $D",
  "ln $F $OUTSIDE/link-$$",
  "mkdir -p $D/locked && echo x > $D/locked/x && chmod 555 $D/locked",
  "chmod 700 $D",
  "mkfifo $D/pipe",
  "mkdir -p out/deep && echo built > out/deep/a",
  "mkdir -p node_modules/.cache && echo x > node_modules/.cache/entry",
  "git init -q $D/nested",
  "git update-index --skip-worktree $F",
  "git bisect start",
  "git update-ref refs/worktree/mine HEAD",
];

const steps = (commands, minLength, maxLength) =>
  fc.array(fc.tuple(...[commands, FILES, FOLDERS].map((list) => fc.noBias(fc.constantFrom(...list)))), {
    minLength,
    maxLength,
  });
const aRound = fc.record({
  child: steps(CHILDS, 5, 9),
  user: steps(ANYONES, 0, 2),
  prepared: fc.boolean(),
  afterwards: steps(ANYONES, 0, 1),
});

function play(tree, script, outside) {
  const text = script.map(([command, file, folder]) => `F=${file} D=${folder}; (${command}) 2>/dev/null`).join("\n");
  // A child's link to the folder outside must not lead its own later steps there.
  const guarded = text.replaceAll("; (", "; case $(realpath -m $D $F) in *$OUTSIDE*) F=- D=-;; esac; test $F = - || (");
  execFileSync("sh", ["-c", `${guarded}\ntrue`], { cwd: tree.path, env: { ...process.env, OUTSIDE: outside } });
}

function namesIn(top, folder = "") {
  return fs.readdirSync(join(top, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return [path, ...(entry.isDirectory() ? namesIn(top, path) : [])];
  });
}

const isBulk = (path) => path.startsWith("node_modules/many/");

/** All that a child could tell two worktrees apart by, other than their names and times. */
function looksOf(worker) {
  const entries = ["", ...namesIn(worker.path)].filter((path) => path !== ".git");
  const describe = (path) => {
    const stat = fs.lstatSync(worker.at(path));
    if (stat.isSymbolicLink()) return `${path} -> ${fs.readlinkSync(worker.at(path))}`;
    const isWritten = stat.isFile() && stat.size > 0;
    return `${path} ${stat.mode.toString(8)} ${stat.isFile() ? stat.nlink : ""} ${isWritten ? worker.read(path) : ""}`;
  };
  return {
    entries: entries
      .filter((path) => !isBulk(path))
      .map(describe)
      .sort(),
    bulk: hash("sha1", entries.filter(isBulk).map(describe).sort().join("\n")),
    gitDir: namesIn(worker.git("rev-parse", "--absolute-git-dir")).sort(),
    index: worker.git("ls-files", "--stage", "-v"),
    status: worker.git("--no-optional-locks", "status", "--porcelain", "--ignored"),
    reflog: lines(worker.git("reflog", "--format=%T")),
  };
}

const identityOf = (tree, paths = KEPT) =>
  paths.map((path) => fs.lstatSync(tree.at(path))).map(({ ino, ctimeMs }) => [ino, ctimeMs]);

async function finish(worker, options) {
  await worker.capture();
  return worker.remove(options);
}

test("whatever a child did to a folder, the next worktree in it is the same as a new one", async (t) => {
  const repo = aLargeProject(t);
  const outside = new WorkTree(tempFolder(t)).write({ a: "outside\n", "deep/a": "outside\n", stray: "outside\n" });
  const [reusing, plain] = [1, 0].map((spares) => aPlace(t, repo.path, { spares, sessionId: `spares-${spares}` }));
  let worker = await startWorker(reusing);
  const first = identityOf(worker);

  for (const [n, round] of fc.sample(aRound, seeded(8)).entries()) {
    const story = JSON.stringify(round, null, 1);
    play(worker, round.child, outside.path);
    t.like(await finish(worker, { salvage: true }), { outcome: "removed" }, story);
    play(repo, round.user, outside.path);
    if (round.prepared) await reusing.repository.prepareSpare();
    play(repo, round.afterwards, outside.path);

    worker = await startWorker(reusing.sibling(`reused-${n}`));
    const fresh = await startWorker(plain.sibling(`fresh-${n}`));
    t.deepEqual(looksOf(worker), looksOf(fresh), story);
    t.deepEqual(identityOf(worker), first, `the folder was reused: ${story}`);
    t.deepEqual((await worker.capture()).notInPatch, listed(), story);
    await finish(fresh, { salvage: true });
  }
  t.deepEqual(
    ["a", "deep/a", "stray"].map((path) => outside.read(path)),
    Array(3).fill("outside\n"),
  );
});

test.serial(
  "a spare loses its secrets at once, a file that is written anew looks new, and a close leaves nothing",
  async (t) => {
    const repo = aLargeProject(t).write({ ".env": "KEY=1\n" });
    fs.utimesSync(repo.at("a"), 1000, 1000);
    const first = await aWorker(t, repo, { spares: 1 });
    const { repository, place } = first;
    const edited = fs.statSync(first.write({ a: "the child's\n" }).at("a")).mtimeMs;
    await finish(first);
    await repository.prepareSpare();
    const [spare] = sparesOf(repo);
    t.deepEqual(
      namesIn(spare).filter((path) => path.includes(".env")),
      [],
    );
    t.like(repository.spares, { count: 1 });
    t.true(repository.spares.bytes > 0);

    const second = await startWorker(place.sibling("second"));
    t.deepEqual([second.read("a"), second.read(".env")], ["aaaa\n", "KEY=1\n"]);
    t.true(fs.statSync(second.at("a")).mtimeMs > edited);
    t.deepEqual(await finish(second), { outcome: "removed", salvaged: [] });
    await repository.close();
    t.false(fs.existsSync(`${repo.path}.worktrees`));
    await sparesDeleted(place.agentDir);
    t.deepEqual(fs.readdirSync(dirname(repo.path)), ["project"]);
  },
);

test.serial("a delete that is under way does not hold up closing, and is finished by another process", async (t) => {
  const repo = aLargeProject(t);
  const worker = await aWorker(t, repo);
  t.like(await worker.remove(), { outcome: "removed" });
  const { setTimeout } = globalThis;
  globalThis.setTimeout = (work) => setTimeout(work, 0);
  await worker.repository.close().finally(() => (globalThis.setTimeout = setTimeout));
  t.false(fs.existsSync(`${repo.path}.worktrees`));
  t.true(fs.existsSync(join(worker.place.agentDir, "crews", ".spares")), "the folder was handed over");
  await sparesDeleted(worker.place.agentDir);
  t.deepEqual(fs.readdirSync(dirname(repo.path)), ["project"]);
});

test.serial(
  "a spare that was changed is repaired, and one that was deleted, replaced or is in use is dropped",
  async (t) => {
    const repo = aLargeProject(t);
    const outside = new WorkTree(tempFolder(t)).write({ mine: "mine\n" });
    let worker = await aWorker(t, repo, { spares: 1 });
    const { repository } = worker;
    const expected = looksOf(worker);
    const harms = {
      changed: (spare) =>
        spare.write({ "files/a": "AAAA\n", "files/lib": null, "files/x": "", "dependencies/node_modules/dep/a": "x" }),
      deleted: (spare) => fs.rmSync(spare.path, { recursive: true }),
      replaced: (spare) => spare.write({ files: null }).write({ files: link(outside.path) }),
    };
    for (const [name, harm] of Object.entries(harms)) {
      const before = identityOf(worker);
      await finish(worker);
      await repository.prepareSpare();
      harm(new WorkTree(sparesOf(repo).find((folder) => fs.existsSync(join(folder, "files")))));
      await repository.prepareSpare();
      worker = await startWorker(worker.place.sibling(name));
      t.deepEqual(looksOf(worker), expected, name);
      t[name === "changed" ? "deepEqual" : "notDeepEqual"](identityOf(worker), before, name);
    }
    t.deepEqual(outside.files(), new WorkTree(tempFolder(t)).write({ mine: "mine\n" }).files());

    for (const [name, script] of Object.entries({ "works-in": "cd src", "has-open": "exec 3>>a; cd /" })) {
      const user = spawn("sh", ["-c", `${script}; echo ready; read line`], { cwd: worker.path });
      t.teardown(() => user.kill());
      await once(user.stdout, "data");
      const before = identityOf(worker);
      await finish(worker);
      worker = await startWorker(worker.place.sibling(name));
      t.notDeepEqual(identityOf(worker), before, name);
    }
  },
);

test.serial(
  "a preparation makes spares up to the limit, and an agent gets only the dependencies that it wants",
  async (t) => {
    const repo = aLargeProject(t);
    const place = aPlace(t, repo.path, { spares: 2 });
    const since = performance.now();
    await Promise.all([1, 2, 3].map(() => place.repository.prepareSpare({ since })));
    const prepared = sparesOf(repo).map((spare) => identityOf(new WorkTree(join(spare, "files")), ["untouched"]));
    t.is(prepared.length, 2);
    const worker = await startWorker(place, { includes: ["vendor"] });
    t.true(prepared.map(String).includes(String(identityOf(worker, ["untouched"]))));
    t.deepEqual([worker.has("node_modules"), worker.read("vendor/gem/a")], [false, "gem a\n"]);
    t.deepEqual(await finish(worker), { outcome: "removed", salvaged: [] });
  },
);

test.serial("a spare that is changed between its preparation and the call is repaired", async (t) => {
  const repo = aLargeProject(t);
  const afterHarm = async (sessionId, harm) => {
    const place = aPlace(t, repo.path, { spares: 1, sessionId });
    await place.repository.prepareSpare();
    harm(
      new WorkTree(
        join(
          sparesOf(repo).find((spare) => fs.existsSync(join(spare, "files"))),
          "files",
        ),
      ),
    );
    return (await startWorker(place)).git("status", "--porcelain");
  };
  t.is(await afterHarm("few-files", (spare) => fs.appendFileSync(spare.at("src/a"), "more\n")), "");
  repo.git("add", "--force", "node_modules");
  repo.git("commit", "--quiet", "--message", "Many files");
  t.is(await afterHarm("many-files", (spare) => spare.write({ "src/deep/a": null, "src/deep/stray": "" })), "");
});

test("a small repository gets no spare", async (t) => {
  const repo = aRepo(t);
  const worker = await aWorker(t, repo, { spares: 1 });
  await finish(worker);
  await worker.repository.prepareSpare();
  t.deepEqual([worker.repository.spares, sparesOf(repo)], [{ count: 0, bytes: 0 }, []]);
});

const onSmallDisk = (await inScope(aSmallDisk)) ? test.serial : test.serial.skip;

onSmallDisk("a full disk gives up its spares before it refuses a worker", async (t) => {
  const disk = aSmallDisk(t);
  const repo = aLargeProject(t).write({ large: "x".repeat(400_000) });
  const place = aPlace(t, repo.path, { spares: 1, worktreeRoot: disk.path });
  await place.repository.prepareSpare();
  t.like(place.repository.spares, { count: 1 });
  const { bavail, bsize } = fs.statfsSync(disk.path);
  fs.writeFileSync(join(disk.path, "ballast"), Buffer.alloc(bavail * bsize - 200_000));
  const worker = await startWorker(place);
  t.deepEqual([worker.read("large").length, worker.read("vendor/gem/a")], [400_000, "gem a\n"]);
});
