import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import test from "ava";
import * as v from "valibot";
import { recordSchema } from "../../src/crew/record-schema.ts";

function storedRecords(version) {
  const files = JSON.parse(readFileSync(new URL(`../fixtures/session-${version}.json`, import.meta.url), "utf8"));
  return Object.values(files)
    .flat()
    .filter((line) => typeof line === "string" && line.includes('"crews-record"'))
    .map((line) => JSON.parse(line.replaceAll("{{project}}", "--project--")).data);
}

for (const release of ["0.1.0", "0.1.1"]) {
  test(`the schema knows every field that ${release} stored`, (t) => {
    const records = storedRecords(release);
    t.true(records.length > 5);
    for (const { version: _version, session: _session, ...record } of records) {
      t.deepEqual(v.parse(recordSchema, record), record);
    }
  });
}

test("each optional part of a worker's result is accepted whole and refused damaged", (t) => {
  const ended = storedRecords("0.1.1").find(({ result }) => result?.artifacts);
  const withParts = (parts) => ({
    ...ended,
    result: { ...ended.result, artifacts: { ...ended.result.artifacts, ...parts } },
  });
  const paths = { paths: ["a"], omitted: 0 };
  const changes = { files: [{ path: "a", added: null, removed: 2 }], omitted: 0 };
  const barred = (barrier) => ({ state: "clean", conflicts: paths, conflictsWith: [], barrier });
  const parts = [
    ["keptBytes", { folder: "/kept", paths }, { paths }],
    ["summary", { added: changes, changed: changes, deleted: changes }, { added: changes }],
    ["takesBack", paths, ["a"]],
    ["leftBase", { filesCommit: "abc", differing: paths }, { filesCommit: "abc" }],
    ["unsettled", { kind: "worktree-operation", operation: "am" }, { kind: "worktree-operation", operation: "x" }],
    ["secrets", paths, { paths: [1], omitted: 0 }],
    ["leftOut", paths, null],
    ["merge", barred({ kind: "off-base", paths }), barred({ kind: "off-base" })],
    ["merge", barred({ kind: "other-branch", began: { branch: "a" }, now: {} }), barred({ kind: "other-branch" })],
  ];
  for (const [field, whole, damaged] of parts) {
    t.deepEqual(v.parse(recordSchema, withParts({ [field]: whole })).result.artifacts[field], whole);
    t.false(v.is(recordSchema, withParts({ [field]: damaged })), field);
  }
});

test("the schemas' library is not among the extension's static imports", (t) => {
  const script = `
    const seen = [];
    process.getBuiltinModule("module").registerHooks({ resolve: (name, context, next) => seen.push(name) && next(name, context) });
    await import(process.argv[1]);
    console.log(JSON.stringify(seen));`;
  const entry = new URL("../../src/index.ts", import.meta.url).href;
  const imported = JSON.parse(execFileSync(process.execPath, ["--input-type=module", "-e", script, entry]));
  t.true(imported.includes("typebox"));
  t.false(imported.includes("valibot"));
});
