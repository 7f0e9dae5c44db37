import test from "ava";
import { held, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { openTui, spawnInBackground, startTui } from "../../support/tmux.js";

test("answers stay in the chat, and the notice on reopening is in view, once, with the panel's counts", async (t) => {
  const { tui, model, home } = await startTui(t, { cwd: aRepo(t).path, columns: 100 });
  const busy = held();
  const workers = ["api", "app", "gone"].map((name) => ({ name, agent: "worker" }));
  for (const { name } of workers) model.child(`Task of ${name}`, write(`${name}.txt`, "new\n"));
  model.child("Task of busy", busy);
  await spawnInBackground({ tui, model }, ...workers, "busy");
  await Promise.all([busy.reached, tui.see("Crew: 1 working, 3 finished", "Done.")]);

  await tui.submit("/crew remove gone");
  await tui.see("removed gone");
  await tui.submit("/crew cancel api");
  t.regex(await tui.see("api had already ended."), /removed gone/);
  await tui.quit();

  for (const _opening of ["second", "third"]) {
    const reopened = await openTui(t, home, { args: ["--continue"], columns: 100 });
    const screen = await reopened.see(
      /Interrupted children: busy\..*\n Unapplied work: api, app\./,
      "1 interrupted · 2 to apply",
    );
    t.is(screen.match(/Unapplied work/g).length, 1);
    await reopened.quit();
  }
  t.false(JSON.stringify(model.requests).includes("had already ended"));
});
