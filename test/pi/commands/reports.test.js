import test from "ava";
import { bash, call, cut, held, startPi, thinking } from "../../support/pi.js";

const scouts = (...names) => names.map((name) => ({ agent: "scout", name, task: `Task of ${name}.` }));

test("a cut or empty answer gets two requests to go on, and no remark stands in for the report", async (t) => {
  const { pi, model } = await startPi(t);
  const remark = ["No problems so far.", call("ls")];
  model.child("Task of cut.", remark, cut("Do not mer"), cut("ge: it loses"), " data.");
  model.child("Task of quiet.", remark, thinking("Hm."), "One blocker.");
  model.child("Task of endless.", remark, cut("a"), cut("b"), cut("c"), "A short report.");
  model.child("Task of mute.", remark, [], " \n", []);
  const { details, text } = await pi.call("spawn_agent", { tasks: scouts("cut", "quiet", "endless", "mute") });
  t.deepEqual(
    details.results.map(({ status, text }) => [status, text]),
    [
      ["completed", "Do not merge: it loses data."],
      ["completed", "One blocker."],
      ["failed", "abc"],
      ["failed", ""],
    ],
  );
  t.regex(text, /report is not whole.*do not take its text for a full report.*gave no report/s);
  t.regex(model.childRequests("Task of cut.")[2].latest.at(-1), /cut off by the output limit/);
  t.is(model.childRequests("Task of mute.").length, 4);

  const advice = [call("send_agent", { name: "endless", message: "Be short." }), call("wait_agent")];
  const { results } = await pi.prompt("Ask again.", advice, "Done.");
  t.like(results.at(-1).details.results, [{ status: "completed", text: "A short report." }]);
});

test("a report is kept with the answer to a late message, and an ended child's question is not delivered", async (t) => {
  const { pi, model } = await startPi(t);
  const report = held("Three findings.");
  model.child("Task of late.", report, "Noted.");
  await pi.call("spawn_agent", { tasks: scouts("late"), background: true });
  await report.reached;
  const release = () => report.release() ?? call("wait_agent");
  const late = await pi.prompt("Tell it.", call("send_agent", { name: "late", message: "Thanks." }), release, "Done.");
  t.regex(late.results[1].details.results[0].text, /^Three findings\.\n\n.*later message.*\n\nNoted\.$/);

  const question = held(call("ask_parent", { question: "Which colour?" }));
  const cancel = held(call("cancel_agent", { name: "asker" }));
  model.child("Task of asker.", question);
  const turn = pi.prompt(
    "Start it.",
    call("spawn_agent", { tasks: scouts("asker"), background: true }),
    cancel,
    "Done.",
  );
  await cancel.reached;
  question.release();
  await pi.event(({ entry }) => entry?.data?.facts?.question === "Which colour?");
  cancel.release();
  await turn;
  const told = model.parentRequests.at(-1).latest.join();
  t.regex(told, /Result of asker.*cancelled/);
  t.notRegex(told, /Which colour/);
});

const RESUMES = {
  "resumes it": `() => pi.sendUserMessage("Resume.")`,
  "leaves it stopped": "undefined",
};

for (const [what, onComplete] of Object.entries(RESUMES)) {
  test(`a child finishes when an extension compacts after its steps and ${what}`, async (t) => {
    const files = {
      "extensions/compact.ts": `export default (pi) => pi.on("turn_end", ({ toolResults }, ctx) => {
        if (toolResults.some(({ toolName }) => toolName === "bash")) ctx.compact({ onComplete: ${onComplete} });
      });`,
    };
    const { pi, model } = await startPi(t, { files, settings: { compaction: { keepRecentTokens: 1 } } });
    model.summary(...Array(4).fill("Was at the task: Check it."));
    model.child("Check it.", bash("echo one"), bash("echo two"), "All checked.");
    const { details } = await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", task: "Check it." }] });
    t.like(details.results, [{ status: "completed", text: "All checked." }]);
    const requests = model.childRequests("Check it.");
    t.is(requests.length, 3);
    t.regex(requests[2].messages[0].text, /Was at the task/);
    t.regex(requests[2].latest.at(-1), onComplete === "undefined" ? /was compacted/ : /^Resume\.$/);
    t.deepEqual(pi.notices, []);
  });
}

test("arrays and objects that come as strings of JSON are read, and other strings are refused as such", async (t) => {
  const { pi } = await startPi(t);
  const whole = await pi.call("spawn_agent", { tasks: JSON.stringify([{ ...scouts("a")[0], target: null }]) });
  t.like(whole.details.results, [{ name: "a", status: "completed" }]);
  const each = await pi.call("spawn_agent", { tasks: scouts("b").map((task) => JSON.stringify(task)) });
  t.like(each.details.results, [{ name: "b", status: "completed" }]);
  t.regex((await pi.call("wait_agent", { names: '["c"]' })).text, /^CHILD_NOT_FOUND: A child named "c"/);
  const broken = await pi.call("spawn_agent", { tasks: '[{"agent": "scout", ' });
  t.regex(broken.text, /^INVALID_INPUT: tasks is a string, and not valid JSON .*Send it as an array/);
});
