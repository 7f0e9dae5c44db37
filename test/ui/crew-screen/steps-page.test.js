import { existsSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { bash, held, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { choose, spawnInBackground, startTui, without } from "../../support/tmux.js";

const SENTENCE = [..."Please fix the diff first"].map((letter) => (letter === " " ? "space" : letter));

test("a running worker shows its changes and its diff, and is rewound from the list of its steps", async (t) => {
  const repo = aRepo(t);
  const { tui, model } = await startTui(t, { cwd: repo.path });
  const thinking = held("Done.");
  model.child(
    "Task of api",
    write("a.txt", "one\ntwo\n"),
    write("b.txt", "kept\n"),
    bash("echo wrong > c.txt"),
    thinking,
  );
  await spawnInBackground({ tui, model }, { name: "api", agent: "worker" });
  await tui.see(/api +Working +3 files \+4 -0/);
  const has = (file) => existsSync(join(repo.worktrees()[0], file));

  await tui.press("down", "enter");
  await tui.see("ctrl+f diff");
  await tui.press(...SENTENCE, "enter", "ctrl+f");
  await tui.see("api, so far", "1 of 3", "+kept");
  await tui.press(...SENTENCE, "enter", "enter", "tab");
  await tui.see("enter show", without("choose to apply"));
  await tui.press("escape");
  await tui.see("tab files");
  await tui.press("escape");
  await tui.see("ctrl+f diff", "Working");
  await tui.press("escape");
  await tui.see("enter open");
  await tui.press("escape");
  await tui.see(without("enter open"));

  await tui.submit("/crew rewind api");
  await tui.see("Steps of api", /1 +write a\.txt +1 file \+2 -0/, /→ 3 +bash echo wrong > c\.txt +1 file \+1 -0/);
  await tui.press("up", ...SENTENCE, "enter", "enter");
  await tui.see("Enter is ignored after typed text");
  await tui.press("left", "enter");
  await tui.see("Stop api and rewind it to just after step 2?");
  t.true(has("c.txt"));
  await tui.press("enter");
  await tui.see("Rewound api to just after step 2", without("Steps of api"));
  t.deepEqual([has("b.txt"), has("c.txt")], [true, false]);

  await tui.press("down", "enter");
  await tui.see("ctrl+f diff", "b.txt", without("wrong"));
  await tui.press("escape");
  await tui.see("enter open");
  await tui.submit("/crew");
  await choose(tui, "api");
  await choose(tui, "Rewind to a step");
  await choose(tui, "1 ");
  await tui.see("Rewind api to just after step 1?");
  await tui.press("enter");
  await tui.see("Rewound api to just after step 1");
  t.deepEqual([has("a.txt"), has("b.txt")], [true, false]);
});
