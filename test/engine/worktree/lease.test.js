import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { apply, aResult, undo } from "../../support/applying.js";
import { aPlace, failsWith, OTHER_SESSION } from "../../support/engine.js";
import { aRepo, tempFolder } from "../../support/repos.js";

async function anotherProcess(t) {
  const child = fork(join(import.meta.dirname, "../../support/lease-holder.js"), { execArgv: [] });
  const ended = once(child, "exit");
  const answer = async () => (await once(child, "message"))[0];
  const kill = () => {
    child.kill("SIGKILL");
    return ended;
  };
  t.teardown(kill);
  await answer();
  const ask = (action, place, options) => {
    child.send({ action, place, options });
    return answer();
  };
  return { pid: child.pid, ask, kill };
}

const tryLease = ({ worktree }, options) => worktree.withLease(async () => "done", options);
const leaseFiles = ({ agentDir }) =>
  readdirSync(join(agentDir, "crews/.locks")).filter((name) => name.startsWith("lease-"));

test("across two processes, only shared leases of one worktree go together", async (t) => {
  const [place, other] = [aPlace(t, tempFolder(t)), await anotherProcess(t)];
  const answers = {};
  for (const held of ["alone", "shared"]) {
    for (const wanted of ["alone", "shared"]) {
      const theirs = await place.worktree.withLease(() => other.ask("lease", place, { use: wanted }), { use: held });
      if (theirs === "done") await other.ask("release", place);
      t.is(await other.ask("lease", place, { use: held }), "done");
      const ours = await tryLease(place, { use: wanted }).catch(({ reason }) => reason);
      t.is(await tryLease(place.sibling("neighbour")), "done");
      await other.ask("release", place);
      answers[`${held}, then ${wanted}`] = [theirs, ours];
    }
  }
  t.deepEqual(answers, {
    "alone, then alone": ["leased", "leased"],
    "alone, then shared": ["leased", "leased"],
    "shared, then alone": ["leased", "leased"],
    "shared, then shared": ["done", "done"],
  });
  t.deepEqual(leaseFiles(place), []);
});

test("a refusal in one process names every user, and a lease ends even if its work fails", async (t) => {
  const place = aPlace(t, tempFolder(t));
  const leases = ["second", "first"].map((user) => place.worktree.lease({ use: "shared", user }));
  await failsWith(t, tryLease(place), {
    code: "WORKSPACE_BUSY",
    problem: { reason: "leased", users: ["first", "second"], elsewhere: undefined },
    text: "is in use by first, second. Wait",
  });
  for (const lease of leases) lease.release();
  await failsWith(t, tryLease(place, { user: "../x" }), { reason: "bad-name" });
  await failsWith(t, place.leased("open"), { code: "WORKSPACE_UNAVAILABLE" });
  await t.throwsAsync(place.worktree.withLease(() => JSON.parse("{")));
  t.deepEqual(leaseFiles(place), []);
});

test("a run in another process bars apply, undo and removal, until that process is killed", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const [worker, other] = await Promise.all([aResult(t, repo, { a: "2\n" }), anotherProcess(t)]);
  t.is(await other.ask("lease", worker.place, { user: "worker" }), "done");
  worker.write({ half: "of the next run\n" });
  for (const attempt of [apply, undo, () => worker.remove({ salvage: true })])
    await failsWith(t, attempt(worker), { reason: "leased", text: `in use by worker (process ${other.pid} on` });
  t.is(await worker.worktree.saveChanges(), undefined);
  t.deepEqual(repo.status(), []);

  await other.kill();
  t.like(await apply(worker), { state: "applied", savedAs: 2 });
  t.deepEqual(repo.files(), worker.files());
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(leaseFiles(worker.place), []);
});

test("a reviewer in another process bars removal, and not apply", async (t) => {
  const [worker, other] = await Promise.all([aResult(t, aRepo(t), { a: "new\n" }), anotherProcess(t)]);
  await other.ask("lease", worker.place, { use: "shared", user: "reviewer" });
  await failsWith(t, worker.remove(), { reason: "leased", text: "in use by reviewer" });
  t.like(await apply(worker), { state: "applied" });
});

test("of two processes that come at once, one gets a session, and never both a worktree", async (t) => {
  const rivals = await Promise.all([anotherProcess(t), anotherProcess(t)]);
  const [checkout, agentDir] = [tempFolder(t), tempFolder(t)];
  for (let round = 0; round < 20; round++) {
    const place = { checkout, agentDir, sessionId: `session-${round}` };
    const race = async (action) => (await Promise.all(rivals.map(({ ask }) => ask(action, place)))).sort();
    t.deepEqual(await race("claim"), ["done", "session-open"]);
    t.regex((await race("lease")).join(), /^(done|leased),leased$/);
  }
});

test("a session that another process has open keeps its worktrees, until that process is killed", async (t) => {
  const [worker, other] = await Promise.all([aResult(t, aRepo(t), { a: "new\n" }), anotherProcess(t)]);
  const fromOutside = worker.seenFrom(t, OTHER_SESSION);
  t.is(await other.ask("claim", worker.place), "done");
  const { session } = worker.worktree;
  for (const attempt of ["remove", "judge", "refresh"])
    await failsWith(t, fromOutside[attempt](), { reason: "session-open", text: `Pi process ${other.pid} ` });
  await failsWith(t, session.claim(), { reason: "session-open" });

  await other.kill();
  await session.claim();
  await session.release();
  t.like(await fromOutside.remove(), { outcome: "removed" });
});
