import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { aRepo, tempFolder } from "../support/repos.js";

function demo(source, env) {
  const options = { env: { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined, PI_CREWS_STORE: undefined, ...env } };
  return promisify(execFile)(process.execPath, [join(ROOT, "scripts", "demo.ts"), source], options);
}

test("the demo delegates, applies, refuses one removal and makes the other, without touching its source", async (t) => {
  const repo = aRepo(t, { "README.md": "# Title\n", "src/a.js": "1;\n", ".pi/agents/worker.yml": "model: theirs" });
  const before = repo.state();
  const { stdout, stderr } = await demo("src", { INIT_CWD: repo.path });
  for (const line of [
    /Both are running at once/,
    /git show .* crew-demo\n.*Scripted: Put a banner/,
    /\+Kept in shape by a crew\.\n.*\+Another edit, made while the workers ran\./s,
    /kept banner: WORKSPACE_DIRTY.*stray-notes\.txt/s,
    /kept banner: WORKSPACE_DIRTY.*An idea that only the reflog remembers/s,
    /removed inventory/,
    /Object store: libgit2/,
  ]) {
    t.regex(stdout, line);
  }
  t.is(stderr, "");
  t.deepEqual(repo.state(), before);
});

test("the demo runs on a repository with no commit", async (t) => {
  const folder = tempFolder(t);
  await promisify(execFile)("git", ["init", folder]);
  t.regex((await demo(folder)).stdout, /removed inventory/);
});

test("the demo refuses a folder that is no repository, and leaves nothing behind", async (t) => {
  const [folder, TMPDIR] = [tempFolder(t), tempFolder(t)];
  const { code, stderr } = await t.throwsAsync(demo(folder, { TMPDIR }));
  t.is(code, 1);
  t.regex(stderr, /Cannot clone .*\nUsage: npm start/s);
  t.deepEqual(readdirSync(TMPDIR), []);
});

test("Ctrl+C ends the demo and removes its folder, even when it arrives twice", async (t) => {
  const TMPDIR = tempFolder(t);
  const running = demo(aRepo(t).path, { TMPDIR });
  const interruptAfter = (stream, text) =>
    stream.on("data", (chunk) => chunk.includes(text) && running.child.kill("SIGINT"));
  interruptAfter(running.child.stdout, "2. The main agent");
  interruptAfter(running.child.stderr, "Interrupted.");
  t.regex((await t.throwsAsync(running)).stderr, /Interrupted\./);
  t.deepEqual(
    readdirSync(TMPDIR).filter((name) => name.startsWith("pi-crews-home")),
    [],
  );
});
