import { readdirSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { bash, call, held, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";

const ON_MANUAL_CLOCK = {
  files: { "crews.yml": "concurrency: 1" },
  settings: { packages: [] },
  args: ["-e", join(import.meta.dirname, "../../support/on-manual-clock.js")],
};

const reviewer = (task, more) => ({ agent: "reviewer", task, ...more });
const runningTool = (pi, name) => pi.event((event) => event.partialResult?.details.pending[0]?.tools[0]?.name === name);

test("a command that never ends holds the parent for ten minutes, and the child until its time to wrap up", async (t) => {
  const { pi, model } = await startPi(t, ON_MANUAL_CLOCK);
  const wrappingUp = held();
  model.child("Run it", ["Starting the server.", bash("sleep 3600")], wrappingUp);
  const spawned = pi.call("spawn_agent", { tasks: [reviewer("Run it")] });
  await runningTool(pi, "bash");
  await pi.command("/pass 10");
  t.like((await spawned).details, {
    ended: "timeout",
    pending: [{ state: "running", tools: [{ name: "bash", seconds: 600 }] }],
  });

  await pi.command("/pass 15");
  t.regex((await wrappingUp.reached).latest.at(-1), /5 minutes of work remain/);
  await pi.command("/pass 5");
  t.like((await pi.nextNews()).details.results, [
    { status: "timed_out", text: "Starting the server.", error: { code: "EXECUTION_TIMEOUT" } },
  ]);

  await pi.call("send_agent", { name: "reviewer", message: "Finish.", budgetMinutes: 7 });
  t.like((await pi.nextNews()).details.results, [{ run: 2, status: "completed" }]);
  t.regex(model.childRequests("Run it").at(-1).briefing, /7 minutes of working time/);
});

test("a tool that ignores its stop ends the run with a result, and gives up the turn", async (t) => {
  const files = {
    "crews.yml": "concurrency: 1",
    "extensions/stubborn.ts": `export default (pi) => pi.registerTool({ name: "hang", label: "", description: "",
      parameters: { type: "object", properties: {} }, execute: () => new Promise(() => {}) });`,
    "agents/hanger.md": "---\ntools: hang\n---\nHang.",
  };
  const { pi, model } = await startPi(t, { files });
  model.child("Hang now", ["About to hang.", call("hang")]);
  const tasks = [{ agent: "hanger", task: "Hang now" }, reviewer("Next in line")];
  const spawned = pi.call("spawn_agent", { tasks });
  await runningTool(pi, "hang");
  t.regex(await pi.command("/crew cancel hanger"), /^hanger: (stopping|cancelled)$/);
  t.like((await spawned).details.results, [{ status: "cancelled", text: "About to hang." }, { status: "completed" }]);
});

test("a fork that waits in line starts from the conversation at its call, and nothing is written to the project", async (t) => {
  const { pi, model, home } = await startPi(t, ON_MANUAL_CLOCK);
  const first = held();
  model.child("Go first", first);
  await pi.prompt("The password is swordfish.");
  await pi.call("spawn_agent", {
    tasks: [reviewer("Go first"), reviewer("Go second", { context: "fork" })],
    background: true,
  });
  await pi.prompt("The password has changed.");
  first.release();

  const heard = ({ messages }) => messages.map(({ text }) => text).join("\n");
  const forked = heard(await model.requested(({ from, latest }) => from === "child" && latest.includes("Go second")));
  t.true(forked.includes("swordfish") && !forked.includes("has changed"));
  t.is(heard(await first.reached), "Go first");
  t.deepEqual(readdirSync(home.cwd), []);
});

test("a run that completes after it was told to wrap up says so, and so does the apply of its work", async (t) => {
  const { pi, model } = await startPi(t, { cwd: aRepo(t).path, ...ON_MANUAL_CLOCK });
  const slow = held();
  model.child("Build it", bash("touch half"), slow, "Half is done.");
  await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: "Build it" }], background: true });
  await slow.reached;
  await pi.command("/pass 25");
  const { details, content } = await pi.nextNews();
  t.like(details.results, [{ status: "completed", text: "Half is done.", wrappedUp: true }]);
  t.regex(content, /told to wrap up, so the task may be unfinished/);
  t.regex(await pi.command("/crew apply worker"), /^Applied.*unfinished: the run of worker .* told to wrap up/s);
});
