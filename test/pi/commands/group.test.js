import test from "ava";
import { numbered } from "../../support/applying.js";
import { startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers, setLine } from "../../support/workers.js";

const CHECK = "if [ -e uses ] && [ ! -e old ]; then echo 'old is missing'; exit 3; fi";
const files = {
  "agents/builder.md": `---\n${JSON.stringify({ isolation: "worktree", check: CHECK })}\n---\nWork.`,
  // The same command passes in a child's own worktree, so only the one of `verify` is refused.
  "extensions/policy.ts": `import { existsSync } from "node:fs";
    export default (pi) => pi.on("tool_call", ({ toolName }, { cwd }) =>
      toolName === "bash" && existsSync(cwd + "/no-shell") ? { block: true, reason: "No shell here." } : undefined);`,
};

test("verify keeps out results that pass alone and fail together, under the user's policies", async (t) => {
  const repo = aRepo(t, { old: "1\n" });
  const { pi } = await startPi(t, { cwd: repo.path, files });
  await runWorkers(pi, { uses: "touch uses", drops: "rm old", docs: "touch docs" }, "builder");
  await runWorkers(pi, { plain: "touch plain", breaks: "touch uses; rm old" });
  const before = repo.state();
  const failed = await pi.call("apply_agent", { name: "uses", with: ["drops", "docs"], verify: true, remove: true });
  t.like(failed.details, { state: "check_failed", failedWith: "drops", checkPassed: false }, failed.text);
  t.regex(
    failed.text,
    /FAILED with exit code 3\. It first fails when drops is merged .* after uses\..*old is missing/s,
  );
  t.regex(failed.text, /No worktree was removed/);
  t.regex((await pi.call("apply_agent", { name: "plain", verify: true })).text, /^INVALID_INPUT: .* none for plain/);
  t.regex((await pi.call("apply_agent", { name: "uses", with: ["nobody"] })).text, /^CHILD_NOT_FOUND/);

  const first = await pi.call("apply_agent", { name: "breaks", with: ["docs"], verify: true });
  t.is(first.details.failedWith, "breaks", "its own agent has no check");
  await pi.call("cancel_agent", { name: "breaks", remove: true });
  repo.write({ uses: "", old: null });
  const already = await pi.call("apply_agent", { name: "docs", verify: true });
  t.like(already.details, { state: "check_failed", failedWith: undefined, checkPassed: false });
  t.regex(already.text, /fail without this work too.*old is missing/s);

  repo.write({ uses: null, old: "1\n", "no-shell": "" });
  const blocked = await pi.call("apply_agent", { name: "uses", with: ["docs"], verify: true });
  t.like(blocked.details, { state: "check_failed", checkPassed: null });
  t.regex(blocked.text, /was blocked.*No shell here/s);
  t.deepEqual(repo.write({ "no-shell": null }).state(), before);

  t.regex(
    await pi.command("/crew apply uses docs plain --verify"),
    /^Applied uses, docs, plain to 3 files.*\nVerified/s,
  );
  t.is(repo.worktrees().length, 4);
  await pi.command("/crew undo docs");
  t.deepEqual(Object.keys(repo.files()).sort(), ["old", "plain", "uses"]);
});

test("/crew apply takes paths, and its advice brings a file back that was taken out by hand", async (t) => {
  const repo = aRepo(t, { a: numbered() });
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { w: `${setLine("a", 2, "w")}; touch "it's new" b`, rival: setLine("a", 2, "rival") });
  const conflict = await pi.call("apply_agent", { name: "w", with: ["rival"] });
  t.like(conflict.details, { state: "conflict", failedWith: "rival", conflictsWith: ["w"] });
  t.regex(conflict.text, /^Nothing written: result 1 of rival conflicts with w in a\.\nNext: apply w without it/);
  t.regex(await pi.command("/crew apply w --"), /needs a path after --/);
  t.regex(await pi.command("/crew apply w -- c"), /^INVALID_INPUT: .*does not touch "c"/);

  t.regex(await pi.command(`/crew apply w -- "it's new" @b`), /^Applied the chosen part .*still unapplied: a$/ms);
  t.regex(await pi.command("/crew remove w"), /Not all of its work is applied.*\n {2}It is stored in/);
  repo.write({ "it's new": null });
  const [advice] = (await pi.command("/crew apply w")).match(/\/crew apply w -- .*/);
  t.false(repo.has("it's new"));
  await pi.command(advice);
  t.true(repo.has("it's new"));
});

test("each of three rivals in one answer names the other two, and the file", async (t) => {
  const { pi } = await startPi(t, { cwd: aRepo(t, { a: numbered() }).path });
  const names = ["x", "y", "z"];
  const results = await runWorkers(pi, Object.fromEntries(names.map((name) => [name, setLine("a", 2, name)])));
  for (const name of names) {
    const rivals = names
      .filter((other) => other !== name)
      .map((address) => ({ address, paths: { paths: ["a"], omitted: 0 } }));
    t.deepEqual(results[name].artifacts.merge.rivals, rivals);
  }
  t.regex(pi.model.requests.at(-1).latest[0], /unapplied work of y \(in a\), z \(in a\)/);

  t.regex((await pi.call("apply_agent", { name: "x", with: ["y", "z"] })).text, /^Next: apply x without it/m);
  const { text } = await pi.call("cancel_agent", { name: "z", remove: true });
  t.is(text, "removed z\n  Its work is not applied. It is kept, and apply_agent can still bring it.");
  t.like((await pi.call("apply_agent", { name: "z" })).details, { state: "applied" });
});
