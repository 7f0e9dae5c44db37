import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { loadCatalog } from "../../src/agents/catalog.ts";
import { loadCrewSettings } from "../../src/agents/crew-settings.ts";
import { agentFiles, definition } from "../support/agent-files.js";

const BUNDLED = ["planner", "reviewer", "scout", "worker"];
const READ_ONLY = ["read", "grep", "find", "ls"];

test("only the bundled worker has a worktree and the parent's tools", (t) => {
  const { agents, unusable } = loadCatalog(agentFiles(t).folders);
  t.deepEqual(unusable, []);
  t.like(agents, [
    { name: "planner", origin: "built-in", tools: READ_ONLY, isolation: undefined },
    { name: "reviewer", origin: "built-in", tools: [...READ_ONLY, "bash"], isolation: undefined },
    { name: "scout", origin: "built-in", tools: READ_ONLY, isolation: undefined },
    { name: "worker", origin: "built-in", tools: undefined, isolation: "worktree" },
  ]);
});

const SETTINGS = `name: tester
description: Runs tests
tools: read, bash
model: acme/org/model-4.10
thinkingLevel: off
isolation: worktree
worktreeIncludes: [node_modules, "packages/{a,b}/dist"]
budgetMinutes: 45
setup: npm ci
check: npm test`;
const CLEAN = definition(SETTINGS, "First.\n\n---\n\nSecond.");
const TESTER = {
  name: "tester",
  description: "Runs tests",
  tools: ["read", "bash"],
  model: "acme/org/model-4.10",
  thinkingLevel: "off",
  isolation: "worktree",
  worktreeIncludes: ["node_modules", "packages/{a,b}/dist"],
  budgetMinutes: 45,
  setup: "npm ci",
  check: "npm test",
  instructions: "First.\n\n---\n\nSecond.",
};

for (const [form, text, file = "tester.md"] of [
  ["every field", CLEAN],
  ["a byte-order mark and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["CR alone", CLEAN.replaceAll("\n", "\r")],
  ["blank lines first and spaces at line ends", `\n \n${CLEAN.replaceAll("\n", "  \n")}`],
  ["no-break spaces", CLEAN.replaceAll(": ", ":\u00A0")],
  ["capitals", CLEAN.replace("isolation: worktree", "Isolation: Worktree").replace("read,", "Read,"), "Tester.MD"],
  ["a quoted number", CLEAN.replace("45", '"45"')],
  ["a block list", CLEAN.replace(" read, bash", "\n  - read\n  - bash\n  -")],
  ["paths in one string", CLEAN.replace(/\[.*\]/, "./node_modules/, packages/{a,b}/dist,")],
  ["a folded description", CLEAN.replace("Runs tests", "|\n  Runs\n  tests")],
  ["a merge key", CLEAN.replace("isolation: worktree", "base: &base { isolation: worktree }\n<<: *base")],
  ["other extensions' fields", CLEAN.replace("name:", "thinking: high\nhooks: [a]\ncolor: red\nname:")],
]) {
  test(`a definition with ${form} loads in full`, (t) => {
    t.like(agentFiles(t, { [`user/${file}`]: text }).find("tester"), TESTER);
  });
}

for (const [settings, message] of [
  ["name: other", /"name" is "other"\. Expected the file's name, "tester"/],
  ["tools: read, +bash", /"tools" is "read, \+bash"\. Expected .*"\+name" and "-name" do not work/],
  ["tools: [-write]", /"tools" is \[ '-write' \]/],
  ["tools: read bash", /"tools" is "read bash"/],
  ["tools: { read: true }", /"tools" is \{ read: 'true' \}/],
  ["thinkingLevel: ultra", /"thinkingLevel" is "ultra"\. Expected one of off, minimal, low, medium, high, xhigh, max/],
  ["isolation: true", /"isolation" is "true"\. Expected "worktree"/],
  ...["0", "1441", "1.5", "1.000", "45m"].map((value) => [`budgetMinutes: ${value}`, /whole number from 1 to 1440/]),
  ...["/etc", "~/.ssh", "C:/x", "../x", "a/../../x", ".git/hooks", "a/.GIT", "{..,a}/x", "{/etc,a}", ".", "a\\b"].map(
    (path) => [`worktreeIncludes: ['${path}']`, /Expected paths inside the repository/],
  ),
  ["check: [npm, test]", /"check" is .* Expected a shell command/],
  ["tools: read\nsetup: npm ci", /"setup" runs through bash, but "tools" is "read"/],
  ["isolaton: worktree", /unknown field "isolaton"\. Did you mean "isolation"\?/],
  ["isolated: worktree\nislotaion: worktree", /Did you mean "isolation"/],
  ["worktree_include: [a]", /Did you mean "worktreeIncludes"/],
  ["budget-minutes: 5", /Did you mean "budgetMinutes"/],
  ["thinking_level: low", /Did you mean "thinkingLevel"/],
  ["tool: read", /Did you mean "tools"/],
  ["setpu: make", /Did you mean "setup"/],
  ["checks: make", /Did you mean "check"/],
  ["model: a\nModel: b", /"model" is set twice/],
  ["model: a\ndescription: Use: often", /line 3 \("description: Use: often"\): this is not valid YAML/],
  ["isolation:worktree", /holds "isolation:worktree"\. Write each setting as "field: value"/],
  ["\u001B[1misolation: worktree", /line 2 .*control character/],
  ["tools: *all", /not valid YAML/],
]) {
  test(`${JSON.stringify(settings)} drops that agent alone, and asking for it names the cause`, (t) => {
    const files = agentFiles(t, { "user/tester.md": definition(settings) });
    const error = t.throws(() => files.find("tester"), { code: "CONFIG_INVALID", message });
    t.true(error.message.startsWith(files.path("user/tester.md")));
    t.deepEqual(files.names(), BUNDLED);
  });
}

for (const [form, content, reason] of [
  ["nothing in it", "\n", "empty"],
  ["no closing fence", "---\nisolation: worktree\nDo it.", "unclosed"],
  ["a title above its settings", `# Worker\n${CLEAN}`, "unfenced"],
  ["a capitalised setting and no fences", "Isolation: Worktree\nDo it.", "unfenced"],
  ["a doubled opening fence", `---\n${CLEAN}`, "unfenced"],
  ["UTF-16 text", Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), "encoding"],
  ["over 256 KiB", definition("model: a", "x".repeat(256 * 1024)), "too-large"],
]) {
  test(`a worker.md with ${form} is refused, and the bundled worker does not stand in`, (t) => {
    t.like(
      t.throws(() => agentFiles(t, { "user/worker.md": content }).find("worker")),
      { code: "CONFIG_INVALID", reason },
    );
  });
}

test("a pipe, a dead link or a bad name costs only itself, and other files are no agents", (t) => {
  const strays = { "user/README.md": "Notes", "user/._scout.md": "\0", "user/scout.md~": "", "user/my agent.md": "Hi" };
  const files = agentFiles(t, { ...strays, "user/plain.md": "Only instructions." });
  execFileSync("mkfifo", [files.path("user/pipe.md")]);
  symlinkSync("nowhere", files.path("user/link.md"));
  const reasons = loadCatalog(files.folders).unusable.map(({ name, error }) => `${name}: ${error.reason}`);
  t.deepEqual(reasons, ["link: unreadable", "my agent: name", "pipe: unreadable"]);
  t.deepEqual(files.names(), ["plain", ...BUNDLED]);
  t.like(files.find("plain"), { description: "", instructions: "Only instructions." });
});

test("an unknown agent is answered with the names that exist", (t) => {
  const message = 'There is no agent named "coder". Choose from: planner, reviewer, scout, worker.';
  t.throws(() => agentFiles(t).find("coder"), { code: "AGENT_NOT_FOUND", message });
});

test("settings files stack, null clears, and the instructions stay those beneath", (t) => {
  const files = agentFiles(t);
  const { instructions } = files.find("scout");
  files.write("user/scout.yml", "model: a\nthinkingLevel: low\nbudgetMinutes: 5");
  t.like(files.find("scout"), { origin: "edited built-in", model: "a", tools: READ_ONLY, instructions });
  files.write("project/scout.yaml", "---\nmodel: b\nthinkingLevel: null\ntools: ~\n---\n");
  const cleared = { thinkingLevel: undefined, tools: undefined };
  t.like(files.find("scout"), { origin: "project", model: "b", budgetMinutes: 5, ...cleared, instructions });
});

test("a later definition replaces everything beneath it, broken files too", (t) => {
  const files = agentFiles(t, {
    "user/worker.yml": "budgetMinutes: soon",
    "project/worker.md": definition("model: a", "Mine."),
    "project/worker.yml": "budgetMinutes: 7",
  });
  t.like(files.find("worker"), { isolation: undefined, model: "a", budgetMinutes: 7, instructions: "Mine." });
});

test("an empty tool list gives no tools, and a pattern can supply bash", (t) => {
  const files = agentFiles(t, { "user/scout.yml": "tools: []", "user/worker.yml": "tools: ['*']\ncheck: make" });
  t.deepEqual(files.find("scout").tools, []);
  t.is(files.find("worker").check, "make");
});

test("a settings file is refused when it stands alone, has a twin, or holds more than settings", (t) => {
  const files = agentFiles(t, {
    "user/ghost.yml": "model: a",
    "user/scout.yml": "model: a",
    "user/scout.yaml": "model: b",
    "user/worker.yml": definition("model: a"),
    "user/planner.yml": "```yml\nmodel: a\n```\n",
  });
  t.throws(() => files.find("ghost"), { message: /ghost\.yml changes an agent that does not exist/ });
  t.throws(() => files.find("scout"), { message: /scout\.yaml and .*scout\.yml are two files/ });
  t.throws(() => files.find("worker"), { message: /only settings belong here/ });
  t.throws(() => files.find("planner"), { message: /a code fence is not YAML/ });
});

test("an untrusted project's agents are refused by name, with no fallback", (t) => {
  const project = { "project/worker.yml": "isolation: null", "project/extra.md": definition("model: a") };
  const files = agentFiles(t, project, { trusted: false });
  t.deepEqual(files.names(), ["planner", "reviewer", "scout"]);
  for (const name of ["worker", "extra"]) {
    t.throws(() => files.find(name), { code: "CONFIG_INVALID", message: /was skipped.*PI_CREWS_TRUST_PROJECT=1/ });
  }
});

test("a damaged definition gives an agent or a refusal, never a crash", (t) => {
  const files = agentFiles(t);
  const damage = fc.array(
    fc.tuple(fc.nat(CLEAN.length), fc.nat(6), fc.constantFrom(..."\n\r\t :-#*&![]{}'\"|>?%@", "")),
    { maxLength: 4 },
  );
  const property = fc.property(damage, (edits) => {
    files.write(
      "user/tester.md",
      edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), CLEAN),
    );
    const { agents, unusable } = loadCatalog(files.folders);
    return agents.length + unusable.length === 5 && unusable.every(({ error }) => error.code === "CONFIG_INVALID");
  });
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 400 }));
});

function crewSettings(t, text, file = "crews.yml") {
  const folder = join(agentFiles(t).root, "agent");
  mkdirSync(folder);
  if (text !== undefined) writeFileSync(join(folder, file), text);
  return loadCrewSettings(folder);
}

test("the crew's settings have defaults, and are read as people write them", (t) => {
  t.deepEqual(crewSettings(t), { concurrency: 4, maxCost: undefined });
  t.deepEqual(crewSettings(t, "# later\nmaxCost:\n"), { concurrency: 4, maxCost: undefined });
  const typed = '\uFEFFConcurrency: "16"\r\nmaxCost: $2.50\r\n';
  t.deepEqual(crewSettings(t, typed, "crews.yaml"), { concurrency: 16, maxCost: 2.5 });
  t.is(crewSettings(t, "maxCost: 1e-3").maxCost, 0.001);
});

test("a cost limit that cannot be read is refused, not dropped", (t) => {
  for (const [text, message] of [
    ["maxCost: 2,50", /"maxCost" is "2,50"\. Expected an amount in dollars above 0/],
    ["maxCost: 0", /above 0/],
    ["max_cost: 5", /Did you mean "maxCost"/],
    ["concurrency: 17", /from 1 to 16/],
  ]) {
    t.throws(() => crewSettings(t, text), { code: "CONFIG_INVALID", message });
  }
});
