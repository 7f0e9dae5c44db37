// What the daily run does with its result, on real git. GitHub and the registry are stand-in commands.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { aRepo, tempFolder } from "../support/repos.js";

const STAND_INS = {
  // It lists whatever it was asked to create.
  gh: `case $2 in
    list) cat "$CREATED" ;;
    create) while [ "$1" != --title ]; do shift; done; echo "$2" >> "$CREATED" ;;
  esac`,
  npm: `case $1 in
    view) echo 7.7.7 ;;
    install) echo relocked > package-lock.json ;;
    *) PATH=\${PATH#*:} exec npm "$@" ;;
  esac`,
};

function aProject(t) {
  const manifest = readFileSync(join(ROOT, "package.json"), "utf8");
  const repo = aRepo(t, { "package.json": manifest, "package-lock.json": "" });
  cpSync(join(ROOT, ".ci"), join(repo.path, ".ci"), { recursive: true });
  const [origin, bin] = [tempFolder(t), tempFolder(t)];
  const git = (...args) => execFileSync("git", args, { cwd: origin, encoding: "utf8" });
  git("init", "--quiet", "--bare");
  repo.git("remote", "add", "origin", origin);
  for (const [name, script] of Object.entries(STAND_INS)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  const env = { ...process.env, PATH: bin + delimiter + process.env.PATH, CREATED: join(bin, "created") };
  writeFileSync(env.CREATED, "");
  return {
    git,
    repo,
    locked: JSON.parse(manifest).devDependencies["@earendil-works/pi-coding-agent"],
    follow(result, version) {
      execFileSync(join(repo.path, ".ci", "follow-pi"), [result, version, "the run"], { env });
      return readFileSync(env.CREATED, "utf8");
    },
  };
}

test("each release that fails gets one issue", (t) => {
  const { follow } = aProject(t);
  follow("failure", "9.0.10");
  follow("failure", "9.0.10");
  t.is(follow("failure", "9.0.1"), "The tests fail on Pi 9.0.10\nThe tests fail on Pi 9.0.1\n");
});

test("a new release that passes gets one pull request, which locks it", (t) => {
  const { follow, git, locked, repo } = aProject(t);
  t.is(follow("success", locked), "");
  follow("success", "9.0.0");
  const { devDependencies, peerDependencies } = JSON.parse(git("show", "pi-9.0.0:package.json"));
  const versions = Object.keys(peerDependencies).map((name) => devDependencies[name]);
  t.deepEqual(versions, ["9.0.0", "9.0.0", "9.0.0", "9.0.0", "7.7.7"]);
  t.is(git("show", "pi-9.0.0:package-lock.json"), "relocked\n");
  // The next day's run starts from the main branch again.
  repo.git("reset", "--quiet", "--hard", "HEAD^");
  t.is(follow("success", "9.0.0"), "Develop against Pi 9.0.0\n");
});
