import { existsSync, readFileSync } from "node:fs";
import test from "ava";
import { bash, held, startPi, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";

test("interrupt and --now end a command and a request, and a waiting message outlasts a restart", async (t) => {
  const { pi: first, model, home } = await startPi(t, { cwd: aRepo(t).path });
  const [thinking, stillThinking] = [held(), held()];
  model.child("Build it", bash("sleep 3600"), thinking, stillThinking);
  await first.call("spawn_agent", { tasks: [{ agent: "worker", name: "a", task: "Build it" }], background: true });
  const runsBash = async () => (await first.command("/crew")).includes("running bash");
  while (!(await runsBash()));

  await first.call("send_agent", { name: "a", message: "Do not wait.", interrupt: true });
  t.regex((await thinking.reached).latest.at(-1), /was stopped.*\n\nDo not wait\.$/);
  await first.command("/crew tell a --now /compact  is not for you");
  await thinking.dropped;
  t.regex(
    (await stillThinking.reached).latest.at(-1),
    /The user, not the main agent.*\n```\n\/compact {2}is not for you\n/,
  );

  await first.command("/crew tell a Keep this.");
  const pi = await home.reopen(first);
  t.regex(await pi.command("/crew tell a Go on."), /continues with this, in run 2/);
  await pi.event((event) => event.message?.details?.results?.some(({ run }) => run === 2));
  t.regex(model.childRequests("Build it").at(-1).latest.join(), /Keep this\..*The user.*Go on\./s);
  await model.requested(({ from, messages }) => from === "parent" && messages.some(({ text }) => /Go on\./.test(text)));
  const notes = model.parentRequests.at(-1).messages.filter(({ text }) => text.includes("wrote to a directly"));
  t.is(notes.length, 3);
});

test("cancel_agent with remove stops a worker, keeps its patch, and keeps a worktree that holds more", async (t) => {
  const repo = aRepo(t);
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const steps = { rival: held(), locked: held(), reader: held() };
  model.child("As rival", write("new.txt", "new\n"), steps.rival);
  model.child("As locked", bash("git worktree lock ."), steps.locked);
  model.child("As reader", steps.reader);
  const taskOf = (name) => ({ agent: name === "reader" ? "scout" : "worker", name, task: `As ${name}` });
  await pi.call("spawn_agent", { tasks: Object.keys(steps).map(taskOf), background: true });
  await Promise.all(Object.values(steps).map(({ reached }) => reached));
  const cancel = (name) => pi.call("cancel_agent", { name, remove: true });

  const { text, details } = await cancel("rival");
  t.is(details.status, "cancelled");
  t.regex(text, /^removed rival\n {2}Its work is not applied.*from before the removal\.$/ms);
  t.regex((await cancel("locked")).text, /^kept locked: WORKSPACE_DIRTY/m);
  t.regex((await cancel("reader")).text, /is cancelled\.\nIt has no worktree to remove\./);
  t.is(repo.worktrees().length, 1);

  t.false(existsSync(`${repo.path}/new.txt`));
  await pi.call("apply_agent", { name: "rival" });
  t.is(readFileSync(`${repo.path}/new.txt`, "utf8"), "new\n");
});
