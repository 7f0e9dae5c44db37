import { mkdirSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { findOtherChild, findOtherChildren } from "../../../src/engine/results/children.ts";
import { projectFolder, sessionPlace } from "../../../src/engine/storage.ts";
import { claimSession, whileClosed } from "../../../src/engine/worktree/session.ts";
import { aRepo, tempFolder } from "../../support/repos.js";

/** A session of a project that also has these children, each as `<session id>/<name>`. */
function aSession(t, checkout, addresses = []) {
  const project = projectFolder(tempFolder(t), "--project--");
  for (const address of addresses) mkdirSync(join(project, address), { recursive: true });
  return sessionPlace(checkout, project, "own");
}

test("other sessions' children are found by their folders and by their refs", async (t) => {
  const repo = aRepo(t);
  const old = Array.from({ length: 50 }, (_, n) => `old-${n + 10}/fix`);
  const own = aSession(t, repo.path, [...old, "own/mine", ".applying/x", "old-10/Not A Child"]);
  for (const ref of [
    "pi-crews/deleted/fix/1",
    "pi-crews-base/old-10/fix",
    "pi-crews/stray",
    "pi-crews-salvage/a/b/files",
  ]) {
    repo.git("update-ref", `refs/${ref}`, "HEAD");
  }
  const found = (await findOtherChildren(own)).map(({ place, hasRefs }) => [
    `${place.sessionId}/${place.name}`,
    hasRefs,
  ]);
  t.deepEqual(found, [["deleted/fix", true], ...old.map((address) => [address, address === "old-10/fix"])]);
});

test("the beginning of a session id is enough while it is unique", async (t) => {
  const own = aSession(t, tempFolder(t), ["ab/fix", "abc1/fix", "abc2/fix", "abc2/docs"]);
  const find = async (prefix, name) => (await findOtherChild(own, prefix, name))?.sessionId;
  t.deepEqual([await find("ab", "fix"), await find("ABC1", "fix"), await find("a", "docs")], ["ab", "abc1", "abc2"]);
  t.is(await find("b", "fix"), undefined);
  await t.throwsAsync(find("abc", "fix"), { code: "INVALID_INPUT", message: /abc1, abc2\. Give more of the id/ });
});

test("a session is not reopened in the middle of a removal, and none starts while it is open", async (t) => {
  const session = aSession(t, tempFolder(t));
  const order = [];
  const { reopened } = await whileClosed(session, undefined, async () => {
    const reopened = claimSession(session).finally(() => order.push("reopened"));
    // By the time that another session has been opened and closed, this one would have been too.
    await (await claimSession(aSession(t, session.checkout))).release();
    order.push("removed");
    return { reopened };
  });
  const claim = await reopened;
  t.deepEqual(order, ["removed", "reopened"]);
  await t.throwsAsync(
    whileClosed(session, undefined, async () => t.fail()),
    { code: "WORKSPACE_BUSY" },
  );
  await claim.release();
  t.is(await whileClosed(session, undefined, async () => "ran"), "ran");
});
