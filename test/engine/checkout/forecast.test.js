import test from "ava";
import { forecast, numbered, someResults } from "../../support/applying.js";
import { listed } from "../../support/engine.js";
import { aRepo } from "../../support/repos.js";

test("forecasts name each rival's files on both sides, and their merges leave no object behind", async (t) => {
  const repo = aRepo(t, { x: numbered(), y: numbered() }).write({ draft: "1\n" });
  const workers = await someResults(t, repo, {
    a: { x: numbered({ 2: "a" }), y: numbered({ 2: "a" }) },
    b: { x: numbered({ 2: "b" }), y: numbered({ 18: "b" }) },
    c: { y: numbered({ 2: "c" }) },
    apart: { z: "1\n" },
  });
  const [a, b, c, apart] = workers;
  repo.write({ x: numbered({ 10: "user" }) });
  await forecast(apart, workers);
  const objects = repo.git("count-objects");
  for (const worker of [a, b, c]) await forecast(worker, workers);
  t.is(repo.git("count-objects"), objects);
  t.like(
    workers.map(({ worktree }) => a.repository.checkout.statusOf(worktree).forecast),
    [
      { state: "clean", conflictsWith: ["b", "c"], rivals: [{ paths: listed("x") }, { paths: listed("y") }] },
      { state: "clean", rivals: [{ address: "a", paths: listed("x") }] },
      { state: "clean", rivals: [{ address: "a", paths: listed("y") }] },
      { state: "clean", rivals: undefined },
    ],
  );
});
