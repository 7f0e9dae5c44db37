import { mkdirSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aPlace, failsWith } from "../../support/engine.js";
import { aRepo, tempFolder } from "../../support/repos.js";

/** The repository of the session `own`, in a project that has these children, each as `<session id>/<name>`. */
function aProjectWith(t, checkout, addresses) {
  const { repository, folder } = aPlace(t, checkout, { sessionId: "own" });
  for (const address of addresses) mkdirSync(join(folder, "../..", address), { recursive: true });
  return repository;
}

test("other sessions' children are found by their folders and by their refs", async (t) => {
  const repo = aRepo(t);
  const old = Array.from({ length: 50 }, (_, n) => `old-${n + 10}/fix`);
  const repository = aProjectWith(t, repo.path, [...old, "own/mine", ".applying/x", "old-10/Not A Child"]);
  for (const ref of [
    "pi-crews/deleted/fix/1",
    "pi-crews-base/old-10/fix",
    "pi-crews/stray",
    "pi-crews-salvage/a/b/files",
  ]) {
    repo.git("update-ref", `refs/${ref}`, "HEAD");
  }
  const found = (await repository.list()).map(({ worktree, items }) => [worktree.address, items.length > 0]);
  const others = [["a/b", false], ["deleted/fix", true], ...old.map((address) => [address, address === "old-10/fix"])];
  t.deepEqual(found, [...others, ["mine", false]]);
});

test("the beginning of a session id is enough while it is unique", async (t) => {
  const repository = aProjectWith(t, tempFolder(t), ["ab/fix", "abc1/fix", "abc2/fix", "abc2/docs"]);
  const find = async (address) => (await repository.find(address)).sessionId;
  t.deepEqual([await find("ab/fix"), await find("ABC1/fix"), await find("a/docs")], ["ab", "abc1", "abc2"]);
  await failsWith(t, find("b/fix"), { reason: "not-found" });
  await failsWith(t, find("abc/fix"), { code: "INVALID_INPUT", text: /abc1\/fix, abc2\/fix\. Give more of the id/ });
});

test("a session is not reopened in the middle of a removal, and none starts while it is open", async (t) => {
  const place = aPlace(t, tempFolder(t));
  const { session } = place.worktree;
  const order = [];
  const { reopened } = await session.whileClosed(undefined, async () => {
    const reopened = session.claim().finally(() => order.push("reopened"));
    // By the time that another session has been opened and closed, this one would have been too.
    const other = aPlace(t, place.repository.folder).worktree.session;
    await other.claim();
    await other.release();
    order.push("removed");
    return { reopened };
  });
  await reopened;
  t.deepEqual(order, ["removed", "reopened"]);
  await failsWith(
    t,
    session.whileClosed(undefined, async () => t.fail()),
    { code: "WORKSPACE_BUSY", reason: "session-open" },
  );
  await session.release();
  t.is(await session.whileClosed(undefined, async () => "ran"), "ran");
});
