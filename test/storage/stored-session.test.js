// Each fixture was written by a release. If one fails here, users' sessions would too: fix the code, not the fixture.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, bash } from "../support/pi.js";
import { WorkTree } from "../support/repos.js";
import { restoreHome } from "../support/stored-session.js";

const FIXTURES = join(import.meta.dirname, "..", "fixtures");

/** The children that a fixture has beyond those of the first, with the state of their work. */
const FURTHER_CHILDREN = {
  "session-0.1.0.json": {},
  "session-0.1.1.json": { merged: "applied", dropped: "unapplied" },
  "session-0.2.0.json": { merged: "applied", dropped: "unapplied" },
};

async function reopen(t, fixture) {
  const home = await aHome(t);
  const session = restoreHome(home, JSON.parse(readFileSync(join(FIXTURES, fixture), "utf8")));
  return { home, repo: new WorkTree(home.cwd), pi: home.rpc({ args: ["--session", session] }) };
}

for (const fixture of readdirSync(FIXTURES).filter((name) => name.startsWith("session-"))) {
  test(`${fixture} reopens, and its children can be answered, continued, applied, undone and removed`, async (t) => {
    const { home, repo, pi } = await reopen(t, fixture);
    const further = FURTHER_CHILDREN[fixture];

    t.regex(await pi.nextNotice(), /Interrupted children: .*stopped.*Unapplied work: waiting, stopped/s);
    const { details } = await pi.call("wait_agent", { timeoutSeconds: 0 });
    const work = Object.fromEntries(details.children.map((child) => [child.name, child.work]));
    t.deepEqual(work, {
      waiting: "unapplied",
      stopped: "unapplied",
      landed: "applied",
      reviewer: undefined,
      scout: undefined,
      ...further,
    });
    const listing = await pi.command("/crew");
    for (const name of Object.keys(work)) t.regex(listing, new RegExp(`^${name} \\(`, "m"));
    t.regex(await pi.command("/crew diff waiting"), /^-one\n\+ONE$/m);
    t.regex(await pi.command("/crew diff landed"), /^\+added$/m);
    t.regex(await pi.command("/crew diff stopped"), /^\+half$/m);
    t.like(await pi.call("apply_agent", { name: "landed" }), { details: { state: "already_applied" } });

    home.model.child("Choose a colour", "Blue it is.");
    t.like(await pi.call("send_agent", { name: "scout", message: "Blue." }), { details: { delivery: "answered" } });
    await home.model.requested(({ cue, latest }) => cue === "Choose a colour" && latest.join().includes("Blue."));

    home.model.child("Never finish", bash("echo whole >> half.txt"));
    await pi.call("send_agent", { name: "stopped", message: "Go on." });
    await pi.call("wait_agent");
    t.like(await pi.call("apply_agent", { name: "stopped" }), { details: { state: "applied" } });

    const reviewed = { state: "applied", reviewedBy: ["reviewer"], checkPassed: true };
    t.like(await pi.call("apply_agent", { name: "waiting" }), { details: reviewed });
    t.is(repo.read("added.txt"), "added\n");
    await pi.command("/crew undo landed");
    t.false(repo.has("added.txt"));
    const files = ["notes.txt", "half.txt", "draft.txt"].map((name) => repo.read(name));
    t.deepEqual(files, ["ONE\ntwo\nthree\n", "half\nwhole\n", "not committed\n"]);

    const removed = [...(further.merged ? ["removed merged"] : []), "removed stopped", "removed waiting"];
    t.deepEqual((await pi.command("/crew remove")).match(/^\w+ \w+/gm).sort(), removed);
    t.deepEqual(repo.worktrees(), []);
    t.is(repo.git("for-each-ref", "refs/pi-crews", "refs/pi-crews-base"), "");
  });
}

test("session-0.1.1.json keeps an apply among the user's edits, a worker's own commit and removed work", async (t) => {
  const { home, repo, pi } = await reopen(t, "session-0.1.1.json");
  const list = (...middle) => `${["mine before", ...middle, "mine after"].join("\n")}\n`;
  t.is(repo.read("list.txt"), list("b", "C", "d"));
  t.like(await pi.call("apply_agent", { name: "merged" }), { details: { state: "already_applied" } });

  // A later result brings only what is new, and each undo takes back one apply.
  home.model.child("Tidy the list", bash("echo more > more.txt"));
  await pi.call("send_agent", { name: "merged", message: "Add one more." });
  await pi.call("wait_agent", { names: ["merged"] });
  t.true(home.model.childRequests("Tidy the list")[0].messages.some(({ text }) => text === "Tidied it."));
  const second = await pi.call("apply_agent", { name: "merged" });
  t.like(second, { details: { state: "applied", changed: { paths: ["more.txt"] } } });
  await pi.command("/crew undo merged");
  t.deepEqual([repo.has("more.txt"), repo.has("old.txt"), repo.read("list.txt")], [false, false, list("b", "C", "d")]);
  await pi.command("/crew undo merged");
  t.deepEqual([repo.read("old.txt"), repo.read("list.txt")], ["old\n", list("b", "c", "d")]);

  t.regex(await pi.command("/crew diff dropped"), /^\+idea$/m);
  t.like(await pi.call("apply_agent", { name: "dropped" }), { details: { state: "applied" } });
  t.is(repo.read("idea.txt"), "idea\n");

  // The worker's commit counts as saved, and outlives its worktree in the bundle.
  t.regex(await pi.command("/crew remove waiting"), /^removed waiting/);
  const records = join(home.agentDir, "crews");
  const bundle = readdirSync(records, { recursive: true }).find((path) => /waiting.*commits\.bundle$/.test(path));
  const [commit] = repo.git("bundle", "unbundle", join(records, bundle)).split(" ");
  t.is(repo.git("log", "-1", "--format=%s", commit), "Raise the first note");
  const reviewed = { state: "applied", reviewedBy: ["reviewer"], checkPassed: true };
  t.like(await pi.call("apply_agent", { name: "waiting" }), { details: reviewed });
  t.is(repo.damage(), "");
});
