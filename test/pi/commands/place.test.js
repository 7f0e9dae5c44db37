import { dirname, join } from "node:path";
import test from "ava";
import { bash, startPi } from "../../support/pi.js";
import { aRepo, initRepo } from "../../support/repos.js";

const SPAWN = { tasks: [{ agent: "worker", task: "Work." }] };

test("worktreeRoot is checked before a child starts, and child and parent hear of a nested clone", async (t) => {
  const repo = aRepo(t);
  initRepo(repo.at("libs/clone"), { "a.txt": "a\n" });
  const { pi, home, model } = await startPi(t, { cwd: repo.path, files: { "crews.yml": "worktreeRoot: trees\n" } });
  t.regex(
    (await pi.call("spawn_agent", SPAWN)).text,
    /^CONFIG_INVALID: worktreeRoot .* inside the checkout.*crews\.yml/,
  );
  t.deepEqual([model.childRequests("Work."), repo.refs("refs/pi-crews-base")], [[], []]);

  home.write({ "crews.yml": "\ufeffWorktreeRoot: ~/my trees/\r\n" });
  model.child("Work.", bash("true"), "Done.");
  const { text, details } = await pi.call("spawn_agent", SPAWN);
  t.is(details.results[0].artifacts.worktreePath, join(home.folder, "my trees/project-worker"));
  t.regex(text, /^Not in the worktree, since they are repositories of their own.*libs\/clone/m);
  t.regex(model.childRequests("Work.")[1].briefing, /The worktree lacks these paths.*libs\/clone/);
});

test("in a folder of clones, the advice is to start in one of them", async (t) => {
  const repo = aRepo(t);
  const { pi } = await startPi(t, { cwd: dirname(repo.path) });
  const { text } = await pi.call("spawn_agent", SPAWN);
  t.regex(text, /holds some: "project"\. Start Pi in one of them/);
  t.notRegex(text, /git init/);
});
