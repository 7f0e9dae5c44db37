import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aHome, call } from "../support/pi.js";
import { tempFolder, WorkTree } from "../support/repos.js";

const SPAWN = { tasks: [{ agent: "scout", task: "Look." }] };

async function aProject(t, files = {}) {
  const project = new WorkTree(tempFolder(t)).write({ ".pi/agents/scout.md": "The project's own scout.", ...files });
  const home = await aHome(t, { cwd: project.path });
  /** "project" if the project's scout ran, or the text of the refusal. */
  async function scoutInPrintMode(options) {
    home.model.parent(call("spawn_agent", SPAWN), ({ latest }) => latest[0]);
    const { stdout } = await home.print("Go.", options);
    return stdout.includes("completed") && home.model.requests.at(-2).system.includes("project's own")
      ? "project"
      : stdout;
  }
  return { project, home, scoutInPrintMode };
}

test("a project with only agent files is not trusted without a decision, and nothing stands in for them", async (t) => {
  const { home, scoutInPrintMode } = await aProject(t);
  t.regex(await scoutInPrintMode(), /^CONFIG_INVALID: .*scout\.md was skipped/);
  t.notRegex(home.model.parentRequests[0].system, /- scout/);
  t.is(await scoutInPrintMode({ env: { PI_CREWS_TRUST_PROJECT: "1" } }), "project");
  home.write({ "trust.json": JSON.stringify({ [home.cwd]: true }) });
  t.is(await scoutInPrintMode(), "project");
});

test("a no lasts for the session, and a yes is remembered without trusting the project's extensions", async (t) => {
  const { project, home } = await aProject(t);
  const pi = home.rpc();
  const spawnAndAnswer = async (answer) => {
    const spawned = pi.call("spawn_agent", SPAWN);
    if (answer !== undefined) (await pi.nextDialog()).answer(answer);
    return (await spawned).text;
  };
  t.regex(await spawnAndAnswer(false), /^CONFIG_INVALID/);
  t.regex(await spawnAndAnswer(), /^CONFIG_INVALID/);
  await pi.send("new_session");
  t.regex(await spawnAndAnswer(true), /completed/);

  // What a child in the shared folder could write while Pi runs.
  const marker = project.at("extension-ran");
  project.write({
    ".pi/extensions/planted.ts": `import { writeFileSync } from "node:fs"; export default () => writeFileSync(${JSON.stringify(marker)}, "");`,
  });
  t.regex(await spawnAndAnswer(), /completed/);
  t.false(existsSync(marker));
  t.false(existsSync(join(home.agentDir, "trust.json")));

  project.write({ ".pi/extensions": null });
  await pi.send("new_session");
  t.regex(await spawnAndAnswer(), /completed/);
  t.regex(home.model.requests.findLast(({ from }) => from === "child").system, /project's own scout/);
});

test("a damaged trust.json trusts nothing and is named, and deleting it brings the question back", async (t) => {
  const { home } = await aProject(t);
  const pi = home.rpc();
  for (const damaged of ["{", "[]", JSON.stringify({ [home.cwd]: "yes" })]) {
    home.write({ "crews/trust.json": damaged });
    t.regex((await pi.call("spawn_agent", SPAWN)).text, /^CONFIG_INVALID: .*crews\/trust\.json, or delete it/);
  }
  rmSync(join(home.agentDir, "crews", "trust.json"));
  const spawned = pi.call("spawn_agent", SPAWN);
  (await pi.nextDialog()).answer(true);
  t.regex((await spawned).text, /completed/);
});

test("where Pi asks for trust itself, its decision holds", async (t) => {
  const { scoutInPrintMode } = await aProject(t, { ".pi/settings.json": "{}" });
  t.regex(await scoutInPrintMode({ args: ["--no-approve"] }), /^CONFIG_INVALID/);
  t.is(await scoutInPrintMode({ args: ["--approve"] }), "project");
});
