// Each fixture was written by a release. If one fails here, users' sessions would too: fix the code, not the fixture.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, bash } from "../support/pi.js";
import { WorkTree } from "../support/repos.js";
import { restoreHome } from "../support/stored-session.js";

const FIXTURES = join(import.meta.dirname, "..", "fixtures");

for (const fixture of readdirSync(FIXTURES).filter((name) => name.startsWith("session-"))) {
  test(`${fixture} reopens, and its children can be answered, continued, applied, undone and removed`, async (t) => {
    const home = await aHome(t);
    const session = restoreHome(home, JSON.parse(readFileSync(join(FIXTURES, fixture), "utf8")));
    const repo = new WorkTree(home.cwd);
    const pi = home.rpc({ args: ["--session", session] });

    t.regex(await pi.nextNotice(), /Interrupted children: .*stopped.*Unapplied work: waiting, stopped/s);
    const { details } = await pi.call("wait_agent", { timeoutSeconds: 0 });
    const work = Object.fromEntries(details.children.map((child) => [child.name, child.work]));
    t.deepEqual(work, {
      waiting: "unapplied",
      stopped: "unapplied",
      landed: "applied",
      reviewer: undefined,
      scout: undefined,
    });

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

    t.deepEqual((await pi.command("/crew remove")).match(/^\w+ \w+/gm).sort(), ["removed stopped", "removed waiting"]);
    t.is(repo.git("for-each-ref", "refs/pi-crews", "refs/pi-crews-base"), "");
  });
}
