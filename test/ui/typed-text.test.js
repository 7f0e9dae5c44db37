import { existsSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { held, write } from "../support/pi.js";
import { aRepo } from "../support/repos.js";
import { choose, spawnInBackground, startTui, without } from "../support/tmux.js";

const SENTENCE = [..."Please run the tests"].map((letter) => (letter === " " ? "space" : letter));
const IGNORED = "Enter is ignored after typed text";

for (const keys of ["plain", "kitty"]) {
  test(`a typed or pasted sentence stops no child and starts no action, with ${keys} key codes`, async (t) => {
    const repo = aRepo(t);
    const { tui, model } = await startTui(t, { cwd: repo.path, keys, rows: 40 });
    const busy = held("Never stopped.");
    model.child("Task of busy", busy);
    model.child("Task of api", [write("a.txt", "a\n"), write("b.txt", "b\n")]);
    await spawnInBackground({ tui, model }, "busy", { name: "api", agent: "worker" });
    await tui.see("Crew: 1 working, 1 finished", "Done.");

    const type = () => tui.press(...SENTENCE, "enter", "enter");
    const paste = async () => {
      await tui.submit("Stop\rthe tests\r");
      await tui.press("enter");
    };
    async function tryBoth(page) {
      for (const send of [type, paste]) {
        await send();
        await tui.see(page, IGNORED);
        await tui.press("left");
        await tui.see(page, without(IGNORED));
      }
    }
    async function leave(sign) {
      await tui.press("escape");
      await tui.see(sign);
    }

    await tui.press("down", "enter");
    await tui.see("1 of 2");
    await type();
    await paste();
    await tui.press("s", "enter");
    await leave(/^→ . busy +Working/m);

    await tui.submit("/crew");
    await tryBoth(/To apply\n → api/);
    await choose(tui, "Stop all children");
    await tui.see("Stop all children?");
    await tryBoth("→ Stop all children");
    await choose(tui, "api");
    await tui.press("down");
    await tryBoth("→ Apply");
    await choose(tui, "Remove the worktree");
    await tryBoth("→ Remove the worktree");
    await choose(tui, "Show the diff");
    await tui.see("tab files");
    await type();
    await paste();
    await tui.press("tab", ...SENTENCE);
    await tui.see("No match");
    await tui.press("enter", "enter");
    await leave("→ Show the diff");
    await leave("To apply");
    await leave("Crew: 1 working");

    t.false(existsSync(join(repo.path, "a.txt")));
    t.regex(repo.git("worktree", "list"), /\bapi\b/);
    busy.release();
    await tui.see("✓ busy", "Never stopped.");
  });
}
