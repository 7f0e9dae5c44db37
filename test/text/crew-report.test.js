import test from "ava";
import { crewReport, reopenedNotice } from "../../src/text/crew-report.ts";

const interrupted = {
  name: "w",
  agent: "worker",
  task: "Fix it.",
  run: 1,
  activity: { state: "ended", status: "failed" },
  workedMs: 0,
  cost: 0,
  folder: "/records/w",
  work: "unapplied",
  forecast: { barrier: { kind: "other-branch", began: { branch: "main" }, now: { branch: "topic" } } },
  latest: { error: { code: "RUNTIME_LOST", message: "Pi closed." } },
};

test("the user is told to have a worker continued or refreshed only while it has its worktree", (t) => {
  const [kept, removed] = [[{ ...interrupted, worktreePath: "/worktrees/w" }], [interrupted]];
  t.regex(reopenedNotice(kept), /can continue them/);
  t.is(reopenedNotice(removed), undefined);
  t.regex(crewReport(kept, 0, undefined, []), /Switch back, or ask the main agent to refresh w, then/);
  t.regex(crewReport(removed, 0, undefined, []), /Switch back, then/);
});
