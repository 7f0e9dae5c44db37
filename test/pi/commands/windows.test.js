// Only the platform's name stands in for Windows here.
import test from "ava";
import { call, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";

const ON_WINDOWS = `export default (pi) => {
  const is = (value) => void Object.defineProperty(process, "platform", { value });
  const real = process.platform;
  pi.on("tool_execution_start", ({ args }) => is(args.tasks?.[0].agent === "worker" ? "win32" : real));
  pi.on("tool_execution_end", () => is(real));
};`;

test("native Windows refuses a worker before any request, and names WSL", async (t) => {
  const repo = aRepo(t);
  const { pi, model } = await startPi(t, { cwd: repo.path, files: { "extensions/windows.ts": ON_WINDOWS } });
  const spawn = (agent) => call("spawn_agent", { tasks: [{ agent, task: `Be a ${agent}.` }] });
  const { results } = await pi.prompt("Go.", spawn("scout"), spawn("worker"), "Done.");
  t.like(results[0].details.results[0], { status: "completed" });
  t.regex(results[1].text, /^WORKSPACE_UNAVAILABLE: .*WSL/);
  t.deepEqual([model.requests.filter(({ from }) => from === "child").length, repo.refs("refs/pi-crews-base")], [1, []]);
});
