// Whatever the engine parses, it reads rightly or refuses with a clear error: it never hangs, and never guesses.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import test from "ava";
import fc from "fast-check";
import { parseRawDiff } from "../../../src/engine/git/diff.ts";
import { entryAt } from "../../../src/engine/git/entry-table.ts";
import { gitRefuses } from "../../../src/engine/git/git-path.ts";
import { readIndexFile } from "../../../src/engine/git/index-reader.ts";
import { writeIndexFile } from "../../../src/engine/git/index-writer.ts";
import { PathReader } from "../../../src/engine/git/path-list.ts";
import { parseReflog } from "../../../src/engine/git/reflog.ts";
import { readRecord } from "../../../src/engine/results/worktree-record.ts";
import { worktreeRecordPath } from "../../../src/engine/storage.ts";
import { seeded } from "../../support/edits.js";
import { aWorker } from "../../support/engine.js";
import { asInput, records } from "../../support/gits-answers.js";
import { aRepo } from "../../support/repos.js";

const anyId = fc.stringMatching(/^[1-9a-f][0-9a-f]{39}$/);
const anyName = fc.string({ unit: fc.constantFrom(...'ab.-0 \t\n"\xe9\xff'), minLength: 1, maxLength: 4 });
const anyFolder = fc.oneof(anyName, fc.constantFrom("x".repeat(200), "y".repeat(4200)));
const anyPath = fc.tuple(fc.array(anyFolder, { maxLength: 2 }), anyName).map((parts) => parts.flat().join("/"));

/** The bytes with a few of them overwritten, or cut short. */
const damaged = (bytes) =>
  fc.oneof(
    fc.nat(bytes.length - 1).map((length) => bytes.subarray(0, length)),
    fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255)), { minLength: 1, maxLength: 4 }).map((changes) => {
      const copy = Buffer.from(bytes);
      for (const [at, value] of changes) copy[at] = value;
      return copy;
    }),
  );

const readTable = (file) => readIndexFile({ file, format: "sha1", writtenAtMs: Date.now() });

function listing(table) {
  const paths = new PathReader(table);
  return Array.from({ length: table.count }, (_, row) => {
    const { mode, id } = entryAt(table, row);
    return `${mode.toString(8)} ${id} 0\t${paths.at(row)}`;
  });
}

test("any index that git writes is read as git reads it, and git reads it back once it is written again", (t) => {
  const repo = aRepo(t, null);
  const file = repo.at(".git/index");
  const anyEntry = fc.tuple(fc.constantFrom("100644", "100755", "120000", "160000"), anyId, anyPath);
  const property = fc.property(fc.array(anyEntry, { minLength: 1 }), fc.constantFrom(2, 4), (entries, version) => {
    const input = asInput(
      [...entries, ["100644", entries[0][1], "z"]].map(([mode, id, path]) => `${mode} ${id}\t${path}`),
    );
    repo.write({ ".git/index": null });
    repo.gitBytes(["update-index", `--index-version=${version}`, "--replace", "-z", "--index-info"], { input });
    repo.git("update-index", "--skip-worktree", "z");
    const gitsListing = () => records(repo, ["ls-files", "-z", "--stage"]);
    const table = readTable(file);
    assert.deepEqual(listing(table), gitsListing());
    writeIndexFile({ file, table });
    assert.deepEqual(gitsListing(), listing(table));
  });
  t.notThrows(() => fc.assert(property, seeded(40)));
});

for (const version of [2, 4]) {
  test(`a damaged index of version ${version} gives a table within its size, or an error that names it`, (t) => {
    const repo = aRepo(
      t,
      { a: "1", "b/long-name": "2", "b/long-other": "3" },
      { config: { "index.version": version } },
    );
    const file = repo.at(".git/index");
    const property = fc.property(damaged(readFileSync(file)), (bytes) => {
      writeFileSync(file, bytes);
      try {
        assert.ok((readTable(file)?.count ?? 0) <= bytes.length / 62);
      } catch (error) {
        assert.ok(error.message.includes(`${file} is damaged`), error.stack);
      }
    });
    t.notThrows(() => fc.assert(property, seeded(1000)));
  });
}

test("a reflog gives both sides of each whole line, and says so if any other line has text", (t) => {
  const anyText = fc.string({ unit: "binary" }).map((text) => text.replaceAll("\n", ""));
  const anyLine = fc.oneof(
    fc.tuple(anyId, anyId, anyText).map(([from, to, rest]) => ({ ids: [from, to], text: `${from} ${to} ${rest}` })),
    fc.tuple(anyId, fc.nat(80)).map(([id, length]) => ({ ids: [], text: `${id} ${id}`.slice(0, length) })),
    anyText.map((text) => ({ ids: [], text })),
  );
  const property = fc.property(fc.array(anyLine), fc.constantFrom("\n", "\r\n"), (all, ending) => {
    const { commits, unreadable } = parseReflog(all.map(({ text }) => text + ending).join(""));
    assert.deepEqual(new Set(commits), new Set(all.flatMap(({ ids }) => ids)));
    assert.equal(
      unreadable !== undefined,
      all.some(({ ids, text }) => ids.length === 0 && text.trim() !== ""),
    );
  });
  t.notThrows(() => fc.assert(property, seeded(300)));
});

test("a damaged raw diff is refused, or gives changes that spell exactly its bytes", (t) => {
  const repo = aRepo(t, { a: "1", "b c": "2" });
  repo.commit({ a: null, "b c": "3", "é\n": "4" });
  const output = repo.gitBytes(["diff-tree", "-r", "--raw", "-z", "HEAD~1", "HEAD"]);
  t.deepEqual(
    parseRawDiff(output).map(({ path }) => path),
    ["a", "b c", "\xc3\xa9\n"],
  );
  const property = fc.property(damaged(output), (bytes) => {
    try {
      const paths = bytes
        .toString("latin1")
        .split("\0")
        .filter((_, n) => n % 2 === 1);
      assert.deepEqual(
        parseRawDiff(bytes).map(({ path }) => path),
        paths,
      );
    } catch (error) {
      assert.match(error.message, /^Cannot read/);
    }
  });
  t.notThrows(() => fc.assert(property, seeded(1000)));
});

test("the engine holds back every name that git refuses, and no name without a backslash or an invisible mark besides", (t) => {
  const repo = aRepo(t, null, { config: { "core.protectHFS": true, "core.protectNTFS": true } });
  const pieces = [
    ".git",
    ".GIT",
    "git~1",
    ".gitmodules",
    "gitmod~1",
    "gi7eba~1",
    ".g",
    "it",
    "\xe2\x80\x8c",
    ".",
    " ",
    ":",
    "\\",
    "x",
  ];
  const anySpelling = fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength: 3 });
  const names = [...new Set(fc.sample(anySpelling, seeded(3000)))].filter((name) => !/^\.\.?$/.test(name));
  for (const mode of ["100644", "120000"]) {
    const input = asInput(names.map((name) => `${mode} ${"1".repeat(40)}\tfolder/${name}`));
    repo.write({ ".git/index": null }).gitBytes(["update-index", "-z", "--index-info"], { input });
    const taken = new Set(records(repo, ["ls-files", "-z"]));
    const disagree = (name) => gitRefuses(name, mode === "120000") === taken.has(`folder/${name}`);
    const cautious = (name) => taken.has(`folder/${name}`) && /[\\\xe2]/.test(name);
    t.deepEqual(
      names.filter((name) => disagree(name) && !cautious(name)),
      [],
    );
  }
});

test("a damaged worktree record is refused by name, or holds no path that leads out of the worktree", async (t) => {
  const worker = await aWorker(t, aRepo(t, { ".gitignore": ".env\n" }).write({ ".env": "x\n" }), {
    includes: [".env"],
  });
  await worker.capture();
  const file = worktreeRecordPath(worker.place);
  const text = readFileSync(file);
  const sound = JSON.parse(text);
  const anyValue = fc.oneof(
    fc.jsonValue(),
    fc.constantFrom("..", "../", "/", ["../x"], ["/x"], ["\u012e\u012e/x"], [{}]),
  );
  const withField = fc
    .tuple(fc.constantFrom(...Object.keys(sound), "leftovers"), anyValue)
    .map(([field, value]) => JSON.stringify({ ...sound, [field]: value }));
  const property = fc.asyncProperty(fc.oneof(damaged(text), withField), async (bytes) => {
    writeFileSync(file, bytes);
    const record = await readRecord(worker.place).catch((error) =>
      assert.ok(error.message.includes(file), error.stack),
    );
    if (!record) return;
    const onDisk = [...record.included.paths, ...(record.leftovers ?? [])].map((path) => Buffer.from(path, "latin1"));
    for (const path of [...onDisk, record.subfolder, record.registration ?? ""]) {
      assert.doesNotMatch(String(path), /^\/|(^|\/)\.\.(\/|$)/);
    }
    assert.match(record.base, /^[0-9a-f]{40}$/);
  });
  await t.notThrowsAsync(fc.assert(property, seeded(1000)));
});
