import test from "ava";
import { held, write } from "../support/pi.js";
import { aRepo } from "../support/repos.js";
import { openTui, spawnInBackground, startTui, without } from "../support/tmux.js";

test("leaving asks first while children work, a new session names their work, and a quit says what it stopped", async (t) => {
  const repo = aRepo(t);
  const { tui, model, home } = await startTui(t, { cwd: repo.path, columns: 120 });
  const [api, late] = [held(), held()];
  model.child("Task of api", write("a.txt", "a\n"), api);
  await spawnInBackground({ tui, model }, { name: "api", agent: "worker" });
  await Promise.all([api.reached, tui.see("Started.")]);

  const typeAhead = [() => tui.press(..."just", "space", ..."yes", "enter"), () => tui.submit("Yes\rplease\r")];
  for (const [n, command] of ["/fork", "/new"].entries()) {
    await tui.submit(command);
    if (command === "/fork") await tui.see("Fork from").then(() => tui.press("enter"));
    await tui.see("Stop the crew?", "Leaving this session stops api.", "enter stop and leave");
    await typeAhead[n]();
    await tui.see("Enter is ignored after typed text");
    await tui.press("escape");
    await tui.see("Crew: 1 working", without("Stop the crew?"));
  }
  await tui.submit("/new");
  await tui.see("Stop the crew?");
  await tui.press("enter");
  await api.dropped;
  const screen = await tui.see("Unapplied work of other sessions: api. See /crew.", without("Crew: "));
  t.is(screen.match(/Unapplied/g).length, 1);
  await tui.submit("/crew");
  await tui.see(/To apply, from other sessions\n → api +may be unfinished · applies cleanly · .* KiB · Task of api/);
  await tui.press("escape");
  await tui.see("/200k");

  model.child("Task of late", late);
  await spawnInBackground({ tui, model }, "late");
  await Promise.all([late.reached, tui.see("Started.")]);
  await tui.submit("/quit");
  await tui.see(/pi-crews stopped late\.\nTo go on, resume this session.*\/crew tell/);

  const reopened = await openTui(t, home, { args: ["--continue"], columns: 120 });
  model.child("Task of late", "Went on.");
  await reopened.see("Interrupted children: late");
  await reopened.submit("/crew tell late Go on.");
  await reopened.see("✓ late", "Went on.", without("other sessions"));
});
