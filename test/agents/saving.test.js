import {
  chmodSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { valueProblem } from "../../src/agents/fields.ts";
import { createAgent, deleteAgent, nameProblem, planDeletion, saveAgent } from "../../src/agents/saving.ts";
import { agentFiles, definition } from "../support/agent-files.js";

const save = (files, name, change) => saveAgent(files.folders, files.find(name), change);

test("a bundled agent's settings go to the user's .yml, and its instructions to a copy of the .md", (t) => {
  const files = agentFiles(t);
  const bundled = files.read("bundled/scout.md");
  t.like(save(files, "scout", { model: "a/b", tools: null }), { origin: "edited built-in", model: "a/b" });
  t.deepEqual(readdirSync(files.folders.user), ["scout.yml"]);

  save(files, "scout", { instructions: "Look around." });
  t.is(files.read("user/scout.md"), `${bundled.slice(0, bundled.indexOf("You are"))}Look around.\n`);
  t.is(files.read("user/scout.yml"), "model: a/b\ntools: null\n");
  t.is(files.read("bundled/scout.md"), bundled);
  t.like(files.find("scout"), { model: "a/b", tools: undefined, instructions: "Look around." });
});

const UNTIDY = `\uFEFF---
# Mine.
name:   'tester'
other:   {a: 1,   b: "two"}   # another extension's
model:    old   # cheap
tools:
    # to look
    - read   # always
    - bash

budgetMinutes:   # not yet
check: |
    # not a comment
    make
color: red
---

Body  with --- in it.`.replaceAll("\n", "\r\n");

for (const [change, before, after] of [
  [{ model: "new" }, "model:    old   # cheap", "model: new   # cheap"],
  [{ model: null }, "model:    old   # cheap", "# cheap"],
  [{ budgetMinutes: 45 }, "budgetMinutes:   #", "budgetMinutes: 45   #"],
  [{ tools: ["ls", "*"] }, /tools:.*- bash/s, '# to look\r\n# always\r\ntools: [ls, "*"]'],
  [{ check: "a\nb # c" }, /check:.*make/s, 'check: "a\\nb # c"'],
  [{ check: "" }, /check:.*make\r\n/s, ""],
  [{ isolation: "worktree" }, "color: red", "color: red\r\nisolation: worktree"],
  [{ instructions: "One.\nTwo." }, /Body.*/, "One.\r\nTwo.\r\n"],
]) {
  test(`saving ${JSON.stringify(change)} keeps every comment and every other byte`, (t) => {
    const files = agentFiles(t, { "user/tester.md": UNTIDY });
    save(files, "tester", change);
    t.is(files.read("user/tester.md"), UNTIDY.replace(before, after));
  });
}

test("a setting is saved in a file of any shape", (t) => {
  for (const [name, before, after] of [
    ["user/scout.yml", "", "model: m\n"],
    ["user/scout.yml", "# only a comment", "# only a comment\nmodel: m\n"],
    ["user/scout.yml", "{}\n", "\nmodel: m\n"],
    ["user/scout.yml", "{ a: b, model: x }\n", "a: b\nmodel: m\n"],
    ["user/scout.yaml", "---\n  a: b", "---\n  a: b\n  model: m\n"],
    ["user/scout.yml", "---\nModel: x\n---\n", "---\nModel: m\n---\n"],
    ["user/scout.md", "Only instructions.\n", "---\nmodel: m\n---\nOnly instructions.\n"],
  ]) {
    const files = agentFiles(t, { [name]: before });
    save(files, "scout", { model: "m" });
    t.is(files.read(name), after);
  }
});

test("any text that is saved comes back as it was, and changes nothing else", (t) => {
  const files = agentFiles(t);
  const pieces = fc.constantFrom(..."\n :-#*&![]{}'\"|>?%@,\\é", "---", "null", "~", "a", "$&", "isolation: worktree");
  const texts = fc.string({ unit: pieces, maxLength: 6 }).map((text) => text.replace(/ +$/gm, "").trim());
  fc.assert(
    fc.property(texts, texts, (check, instructions) => {
      files.write("user/tester.md", UNTIDY);
      save(files, "tester", { check, instructions });
      t.like(files.find("tester"), { check: check || undefined, instructions, model: "old", isolation: undefined });
    }),
    { seed: 1, numRuns: 150 },
  );
});

test("a save starts from the file as it is now, through a link, and keeps its permissions", (t) => {
  const files = agentFiles(t, { "user/README.md": "" });
  const real = join(files.root, "dotfiles.md");
  writeFileSync(real, definition("model: a"));
  chmodSync(real, 0o640);
  symlinkSync(real, files.path("user/tester.md"));
  const shown = files.find("tester");
  writeFileSync(real, definition("model: edited by hand"));

  saveAgent(files.folders, shown, { budgetMinutes: "5" });
  t.is(readFileSync(real, "utf8"), definition("model: edited by hand\nbudgetMinutes: 5"));
  t.true(lstatSync(files.path("user/tester.md")).isSymbolicLink());
  t.is(statSync(real).mode & 0o777, 0o640);
});

test("new instructions in a project keep the settings that the user's .yml gave", (t) => {
  const files = agentFiles(t, {
    "user/scout.yml": "isolation: worktree\ntools: null",
    "project/scout.yml": "model: a",
  });
  save(files, "scout", { instructions: "Ours.", budgetMinutes: 9 });
  t.like(files.find("scout"), { isolation: "worktree", tools: undefined, model: "a", instructions: "Ours." });
  t.is(files.read("project/scout.yml"), "model: a\nbudgetMinutes: 9\n");
  t.deepEqual(readdirSync(files.folders.user), ["scout.yml"]);
});

test("nothing is written when the agent would be invalid", (t) => {
  const files = agentFiles(t);
  const huge = "x".repeat(300_000);
  for (const change of [{ budgetMinutes: 0 }, { tools: ["+bash"] }, { check: "make" }, { instructions: huge }]) {
    t.throws(() => save(files, "scout", { instructions: "Fine.", ...change }), { code: "CONFIG_INVALID" });
  }
  t.false(existsSync(files.folders.user));
});

test("nothing is written when a file beneath was damaged or removed meanwhile", (t) => {
  const files = agentFiles(t, { "user/scout.md": definition("model: a"), "project/scout.yml": "model: b" });
  const shown = files.find("scout");
  files.write("user/scout.md", definition("isolation: maybe"));
  t.throws(() => saveAgent(files.folders, shown, { model: "c" }), { message: /"isolation" is "maybe"/ });
  rmSync(files.path("user/scout.md"));
  t.throws(() => saveAgent(files.folders, shown, { model: "c" }), { message: /scout\.md no longer exists/ });
  t.is(files.read("project/scout.yml"), "model: b");
});

test("a field that is tied to another through an anchor is left to be edited by hand", (t) => {
  for (const [text, change] of [
    ["model: &m a\nfallback: *m", { model: "b" }],
    ["base: &b { model: a }\n<<: *b", { model: null }],
  ]) {
    const files = agentFiles(t, { "user/tester.md": definition(text) });
    t.throws(() => save(files, "tester", change), { code: "CONFIG_INVALID", message: /Edit it by hand/ });
    t.is(files.read("user/tester.md"), definition(text));
  }
});

test("a new agent inherits everything, and needs a free, valid name and a trusted project", (t) => {
  const files = agentFiles(t, { "user/broken.md": "" });
  t.like(createAgent(files.folders, "docs", "Writes: docs", "project"), { origin: "project", tools: undefined });
  t.is(files.read("project/docs.md"), '---\nname: docs\ndescription: "Writes: docs"\n---\n');
  for (const name of ["docs", "scout", "broken"]) t.regex(nameProblem(files.folders, name), /already/);
  for (const name of ["", "Docs", "../x", "readme"]) {
    t.throws(() => createAgent(files.folders, name, "", "user"), { code: "INVALID_INPUT" });
  }
  t.throws(() => createAgent({ ...files.folders, projectTrusted: false }, "x", "", "project"), {
    message: /not trusted/,
  });
});

test("a typed value is judged by the rule that loads it", (t) => {
  t.is(valueProblem("budgetMinutes", "1441"), "Expected a whole number from 1 to 1440.");
  t.is(valueProblem("budgetMinutes", " "), undefined);
  t.is(valueProblem("worktreeIncludes", "node_modules, .env"), undefined);
});

test("deleting takes one folder's files at a time, and never the bundled one", (t) => {
  const files = agentFiles(t, {
    "user/scout.md": definition("model: a"),
    "user/scout.yml": "model: b",
    "project/scout.yml": "model: c",
  });
  const first = planDeletion(files.folders, "scout");
  t.like(first, { files: [files.path("project/scout.yml")], takesOver: { model: "b" } });
  deleteAgent(first);
  deleteAgent(planDeletion(files.folders, "scout"));
  t.is(files.find("scout").origin, "built-in");
  t.throws(() => planDeletion(files.folders, "scout"), { message: /nothing to delete/ });
});

test("deleting an invalid definition takes the later settings files that were attached to it", (t) => {
  const files = agentFiles(t, { "user/tester.md": definition("isolation: maybe"), "project/tester.yml": "model: a" });
  const paths = [files.path("user/tester.md"), files.path("project/tester.yml")];
  t.deepEqual(planDeletion(files.folders, "tester"), { files: paths, takesOver: undefined });
});
