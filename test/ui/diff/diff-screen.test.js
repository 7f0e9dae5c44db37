import { chmodSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { DiffScreen } from "../../../src/ui/diff/diff-screen.ts";
import { parsePatch, patchBlocks } from "../../../src/ui/diff/patch.ts";
import { plain, theme } from "../../support/drawing.js";
import { aRepo } from "../../support/repos.js";

const aPatch = (count) =>
  Array.from({ length: count }, (_, n) => `diff --git a/f${n}.ts b/f${n}.ts\n@@ -1 +1 @@\n-old ${n}\n+new ${n}\n`).join(
    "",
  );

test("a patch's files and line counts are those that git counts", (t) => {
  const repo = aRepo(t, { "q.sql": "-- a\nb\n", "run.sh": "true\n" });
  repo.write({ "q.sql": "++ c\nb\nd\n", "a b/ b/c.txt": "diff --git a/x b/x\n", 'é "漢".md': "1\n", "logo.png": "\0" });
  chmodSync(join(repo.path, "run.sh"), 0o755);
  repo.git("add", "-A");
  const diff = (...flags) => repo.git("diff", "--cached", "--no-renames", ...flags);
  const { files } = parsePatch(`A note first.\n${diff()}`);
  t.deepEqual(
    files.map(({ path, added, removed }) => `${added ?? "-"}\t${removed ?? "-"}\t${path}`),
    diff("--numstat", "-z").split("\0").filter(Boolean),
  );
});

test("the arrows reach every file, also the last ones, which cannot scroll to the top", (t) => {
  const screen = new DiffScreen(theme, { title: "api", text: aPatch(6) });
  const after = (key) => {
    screen.render(60, 20);
    screen.handleInput(key);
    return /f(\d)\.ts +(\d) of 6/
      .exec(plain(screen.render(60, 20))[0])
      .slice(1)
      .join();
  };
  const [right, left] = ["\x1b[C", "\x1b[D"];
  t.deepEqual([...Array(6).fill(right), left, "g", left].map(after), [
    "1,2",
    "2,3",
    "3,4",
    "4,5",
    "5,6",
    "5,6",
    "4,5",
    "0,1",
    "0,1",
  ]);
});

test("a frame of 5,000 files colours only what is in view, in the patch and in its list", (t) => {
  let calls = 0;
  const counted =
    (method) =>
    (...args) => {
      calls++;
      return theme[method](...args);
    };
  const counting = { fg: counted("fg"), bold: counted("bold"), style: counted("style") };
  const screen = new DiffScreen(counting, { title: "api", text: aPatch(5000) });
  for (const [keys, shown] of [
    [["G"], "+new 4999"],
    [["\t"], ".ts  +1 -1"],
    [[..."f2500", "\r"], "2,501 of 5,000"],
  ]) {
    screen.render(80, 24);
    for (const key of keys) screen.handleInput(key);
    calls = 0;
    const frame = plain(screen.render(80, 24)).join("\n");
    t.true(frame.includes(shown), frame);
    t.true(calls < 1000, `${calls} calls`);
  }
});

test("a removed line that looks like a file header is coloured as removed", (t) => {
  const blocks = patchBlocks(
    theme,
    parsePatch("diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- a\n+++ b\n"),
  );
  t.deepEqual(
    [1, 4, 5].flatMap((index) => blocks.lines(index, 80)),
    [theme.fg("muted", "--- a/q.sql"), theme.fg("toolDiffRemoved", "--- a"), theme.fg("toolDiffAdded", "+++ b")].map(
      (line) => ` ${line}`,
    ),
  );
});

test("files are chosen in the list and applied with a key that no typed sentence holds", (t) => {
  const applied = [];
  const text = `${aPatch(3)}diff --git "a/t\\tab" "b/t\\tab"\n`;
  const screen = new DiffScreen(theme, { title: "api", text }, t.fail, (paths) => applied.push(paths));
  const press = (...keys) =>
    keys.map((key) => screen.handleInput(key) ?? plain(screen.render(60, 20)).join("\n")).at(-1);
  const [down, apply] = ["\x1b[B", "\x13"];
  screen.render(60, 20);
  t.regex(press(apply, "\t", " ", down, " ", " ", down, down, " "), /\[x] f0.*\[ ] f1.*\[x] t.*apply 2 files/s);
  press(..."please apply it", "\r");
  t.deepEqual(applied, []);
  press(apply);
  t.deepEqual(applied, [["f0.ts", "t\tab"]]);
});
