import test from "ava";
import { aHome, bash, failure, held, SESSION_COMMANDS, startPi, thinking, tokens, toolResults } from "../support/pi.js";

const settings = { packages: [] };

test("a real Pi runs the scripted model's tool calls, retries its failures and counts its cost", async (t) => {
  const asks = `export default (pi) => pi.registerCommand("ask", {
    handler: async (_args, ctx) => ctx.ui.notify("answered " + (await ctx.ui.confirm("Sure?", ""))),
  });`;
  const { home, pi, model } = await startPi(t, { settings, files: { ...SESSION_COMMANDS, "extensions/ask.ts": asks } });

  const both = [thinking("Hm."), bash("echo one"), bash("echo two")];
  const { results } = await pi.prompt("Go", both, failure("overloaded", 503), ["Fine.", tokens({ output: 20 })]);
  t.deepEqual(results.map(({ text }) => text).sort(), ["one\n", "two\n"]);
  t.deepEqual(model.parentRequests.at(-1).latest, ["one\n", "two\n"]);
  t.is((await pi.send("get_session_stats")).cost.toFixed(4), "0.0050");

  const rest = held(" and the rest");
  const turn = pi.prompt("Talk", ["The start", rest]);
  await pi.event((event) => event.assistantMessageEvent?.delta === "The start");
  await pi.send("abort");
  await Promise.all([rest.dropped, turn]);

  await pi.command("/reload-now");
  const answer = pi.command("/ask");
  (await pi.nextDialog()).answer(true);
  t.is(await answer, "answered true");

  const reopened = await home.reopen(pi, { crash: true });
  t.like(await reopened.call("bash", { command: "echo $HOME" }), { text: `${home.folder}\n`, isError: false });
  t.is(model.parentRequests.at(-1).messages[0].text, "Go");
});

test("print and JSON mode run to their end", async (t) => {
  const home = await aHome(t, { settings });
  home.model.parent("Hello.", bash("echo hi"));
  t.like(await home.print("Greet"), { code: 0, stdout: "Hello.\n" });
  t.like(toolResults((await home.json("Run it")).events), [{ name: "bash", text: "hi\n" }]);
});
