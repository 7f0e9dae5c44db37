import { chmodSync, statSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { resultText } from "../../../src/text/result.ts";
import { listed } from "../../support/engine.js";
import { startPi } from "../../support/pi.js";
import { aRepo, initRepo, lines, tempFolder, WorkTree } from "../../support/repos.js";
import { runAgain, runWorkers, setLine } from "../../support/workers.js";

const objectsOf = (repo) => repo.gitBytes(["cat-file", "--batch-all-objects", "--batch"]).toString("latin1");
const filesOf = (repo, commit) => lines(repo.git("ls-tree", "-r", "--name-only", commit));
const modeOf = (tree, path) => statSync(tree.at(path)).mode & 0o777;

test("a secret is copied into the worktree and enters no object, from the spawn to the removal", async (t) => {
  const repo = aRepo(t, { a: "1\n", ".env.test": "tracked\n", ".env.old": "was tracked\n" });
  const secrets = {
    ".env": "hunter2 a\n",
    ".env.old": "hunter2 b\n",
    ".env-prod": "hunter2 i\n",
    ".env.default.local": "hunter2 j\n",
    "terraform.tfvars": "hunter2 k\n",
    "app/.env.local": "hunter2 c\n",
    "deploy/id_ed25519": "hunter2 d\n",
    "diary é.txt": { content: "hunter2 e\n", mode: 0o600 },
    "team.txt": { content: "hunter2 f\n", mode: 0o640 },
    "vault/inner/plain.txt": "hunter2 g\n",
  };
  const plain = { ".env.example": "KEY=\n", "deploy/id_ed25519.pub": "public\n", "src/credentials.ts": "code\n" };
  repo.write({ ...secrets, ...plain }).git("rm", "--cached", "--force", ".env.old");
  chmodSync(repo.at("vault"), 0o700);
  const { pi } = await startPi(t, { cwd: repo.path });

  const { w } = await runWorkers(pi, { w: "echo 2 > a; echo more >> .env" });
  t.deepEqual(filesOf(repo, w.artifacts.commit), [".env.test", "a", ...Object.keys(plain)].sort());
  t.like(w.artifacts, { changed: listed("a"), notInPatch: listed(".env") });
  t.deepEqual(w.tree.files(), { ...repo.files(), a: 'file "2\\n"', ".env": 'file "hunter2 a\\nmore\\n"' });
  t.deepEqual([modeOf(w.tree, "diary é.txt"), modeOf(w.tree, "vault")], [0o600, 0o700]);

  repo.write({ "later.pem": "hunter2 h\n" });
  t.false((await pi.call("send_agent", { name: "w", message: "Go on.", refresh: true })).isError);
  await pi.call("wait_agent", {});
  await pi.command("/crew apply w");
  t.deepEqual([repo.read("a"), repo.read(".env")], ["2\n", "hunter2 a\n"]);
  t.regex(await pi.command("/crew remove w"), /^removed w/);
  t.deepEqual(new WorkTree(join(w.artifacts.patchPath, "../../../leftovers")).files(), {
    ".env": 'file "hunter2 a\\nmore\\n"',
  });
  t.regex(objectsOf(repo), /was tracked/);
  t.notRegex(objectsOf(repo), /hunter2/);
});

test("a secret that the child copies, moves or deletes is named, and stored under no name", async (t) => {
  const repo = aRepo(t, { "settings.txt": "none\n", ".env.example": "KEY=\n" }).write({
    ".env": "KEY=\n",
    ".env.empty": "",
    ".env.local": "hunter2 a\n",
    ".env.edited": "hunter2 b\n",
    "diary.txt": { content: "hunter2 c\n", mode: 0o600 },
  });
  const { pi } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, {
    w: [
      "cp .env.local backup; cp .env.local settings.txt; mv diary.txt notes.txt",
      "echo more >> .env.edited; cp .env.edited edited; touch .env.example empty; echo same size > new",
    ].join("; "),
  });
  t.deepEqual(w.artifacts.changed, listed("empty", "new"));
  const named = [".env.edited", "backup", "diary.txt", "edited", "notes.txt", "settings.txt"];
  t.deepEqual(w.artifacts.notInPatch.paths.toSorted(), named);

  repo.write({ "diary.txt": null });
  t.notRegex(await pi.command("/crew diff w"), /hunter2/);
  const kept = await pi.command("/crew remove w");
  const removed = await pi.command(kept.match(/\/crew remove .*/)[0]);
  t.is(new WorkTree(removed.match(/Set aside in (\S+)/)[1]).read("notes.txt"), "hunter2 c\n");
  t.notRegex(objectsOf(repo), /hunter2/);
});

test("a result that holds a secret's path is a conflict that shows none of it", async (t) => {
  const repo = aRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { w: "echo KEY=theirs > .env" });
  repo.write({ ".env": "KEY=hunter2\n" });
  const { text, details } = await pi.call("apply_agent", { name: "w" });
  t.like(details, { state: "conflict", conflicts: listed(".env") });
  t.notRegex(text + JSON.stringify(details) + objectsOf(repo), /hunter2/);
  t.is(repo.read(".env"), "KEY=hunter2\n");
});

test("the way out for a secret in the way is one that works, and no refresh", async (t) => {
  const repo = aRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, { w: "seq 9 > private; chmod 600 private" });
  await pi.command("/crew apply w");
  const edited = repo.read("private").replace("9", "mine");
  repo.write({ private: { content: edited, mode: 0o600 }, ".env": "KEY=hunter2\n" });
  const forecast = resultText(await runAgain(pi, w, `${setLine("private", 1, "theirs")}; echo KEY= > .env`));
  for (const answer of [forecast, await pi.command("/crew apply w")]) {
    t.regex(answer, /in the way: \.env\. Move them/);
    t.regex(answer, /cannot be merged: private\. If git may store them, git add them/);
    t.notRegex(answer, /refresh|deleted in/);
  }

  repo.write({ ".env": null }).git("add", "private");
  t.regex(await pi.command("/crew apply w"), /^Applied/);
  t.deepEqual([repo.read("private"), repo.read(".env")], [edited.replace("1", "theirs"), "KEY=\n"]);
});

test("under a umask of 077 untracked files are stored, in objects as private as they are", async (t) => {
  const repo = aRepo(t).write({ "new.txt": { content: "mine\n", mode: 0o600 }, ".env": "hunter2\n" });
  const { pi } = await startPi(t, {
    cwd: repo.path,
    files: { "extensions/mask.ts": "export default () => void process.umask(0o077);" },
  });
  const { w } = await runWorkers(pi, { w: "echo more >> new.txt" });
  t.like(w.artifacts, { changed: listed("new.txt"), notInPatch: listed() });
  const blob = repo.git("rev-parse", `${w.artifacts.baseCommit}:new.txt`);
  t.is(modeOf(repo, `.git/objects/${blob.slice(0, 2)}/${blob.slice(2)}`), 0o400);
  t.notRegex(objectsOf(repo), /hunter2/);
});

test("an untracked file that changes whenever it is read is left out, and blocks nothing", async (t) => {
  const repo = aRepo(t, { ".gitattributes": "busy.log filter=writer\n" }).write({
    "busy.log": "1\n",
    "new.txt": "x\n",
  });
  repo.config({ "filter.writer.clean": "echo more >> busy.log; exit 1" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, { w: "echo y > new.txt" });
  t.deepEqual(Object.keys(w.tree.files()).sort(), [".gitattributes", "new.txt"]);
  await pi.command("/crew apply w");
  t.is(repo.read("new.txt"), "y\n");
});

test("a child's own git ignores the secrets, in its worktree only, and keeps the user's settings", async (t) => {
  const repo = initRepo(join(tempFolder(t), 'it\'s [a] "project"'), { a: "1\n" });
  repo.write({ ".env": "hunter2\n", "[é] *.key": "hunter2\n" });
  const userRules = new WorkTree(tempFolder(t)).write({ ignore: "*.swp" }).at("ignore");
  const env = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "user.name", GIT_CONFIG_VALUE_0: "Inherited" };
  const { pi } = await startPi(t, { cwd: repo.config({ "core.excludesFile": userRules }).path, env });
  const other = aRepo(t).write({ ".env": "x\n" });
  const { w } = await runWorkers(pi, {
    w: `git -C ${other.path} status --short > a; touch a.swp; git add --all; git commit -m All`,
  });
  t.deepEqual([filesOf(w.tree, "HEAD"), w.tree.read("a")], [["a"], "?? .env\n"]);
  t.is(w.tree.git("log", "-1", "--format=%an %s"), "Inherited All");
  t.notRegex(objectsOf(repo), /hunter2/);
});

test("a secret that an apply wrote takes the child's next change, until the user fills it in", async (t) => {
  const repo = aRepo(t).write({ id_rsa: "hunter2\n" });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, { w: "echo KEY= > .env" });
  t.regex(JSON.stringify(model.parentRequests.at(-1).messages), /kept out of git and every patch: id_rsa/);
  await pi.command("/crew apply w");
  await runAgain(pi, w, "echo PORT=1 >> .env");
  t.regex(await pi.command("/crew apply w"), /^Changed: \.env \(\+1\)$/m);

  repo.write({ ".env": "KEY=hunter2\nPORT=1\n" });
  await runAgain(pi, w, "echo > other");
  t.regex(await pi.command("/crew apply w"), /^Added: other.*\n.*have been edited: \.env$/m);
  await runAgain(pi, w, "rm .env");
  t.regex(await pi.command("/crew apply w"), /conflicts with the checkout in \.env\.\nFiles that are ignored, secret/);
  t.notRegex(objectsOf(repo), /hunter2/);
});
