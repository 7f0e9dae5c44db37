import { execSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { resultText } from "../../../src/text/result.ts";
import { listed } from "../../support/engine.js";
import { bash, call, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

const text = (...lines) => lines.map((line) => `${line}\n`).join("");
const edit = (file, script) => `sed '${script}' ${file} > next && mv next ${file}`;
const NOTEBOOK = text("one", "output 1", "two", "three", "four");

/** Every notebook has a line of output, which the filter hides from git. */
function aRepoWithNotebooks(t, ...names) {
  const notebooks = Object.fromEntries(names.map((name) => [`${name}.nb`, NOTEBOOK.replace("four", name)]));
  const config = { "filter.strip.clean": "sed /^output/d" };
  return aRepo(t, { ".gitattributes": "*.nb filter=strip\n", ...notebooks }, { config });
}

const apply = (pi, name) => pi.call("apply_agent", { name });

async function continued(pi, { name, task }, command, options = {}) {
  pi.model.child(task, bash(command), "Done.");
  const sent = call("send_agent", { name, message: "Go on.", ...options });
  const turn = await pi.prompt("Continue.", sent, call("wait_agent", { names: [name] }), "Done.");
  return turn.results.at(-1).details.results[0] ?? (await pi.nextNews()).details.results[0];
}

test("an apply keeps what a filter hides in the user's file, or reports a conflict", async (t) => {
  const repo = aRepoWithNotebooks(
    t,
    "near",
    "rerun",
    "stripped",
    "both",
    "gone",
    "moved",
    "cleared",
    "renewed",
    "beside",
  );
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, {
    edits: [
      edit("near.nb", "s/one/ONE/;s/two/TWO/"),
      edit("rerun.nb", "s/three/THREE/;s/output 1/output 3/"),
      edit("cleared.nb", "s/three/THREE/"),
      edit("renewed.nb", "s/three/THREE/"),
      "sed '2a\\\noutput of the child' beside.nb > next && mv next beside.nb",
      edit("stripped.nb", "/^output/d;s/one/ONE/"),
      "echo output of the child >> both.nb",
      "git mv moved.nb there.nb",
    ].join(" && "),
    deletes: "rm gone.nb",
  });
  repo.write({
    "rerun.nb": text("one", "output 2", "two", "three", "rerun"),
    "cleared.nb": text("one", "two", "three", "cleared"),
    "renewed.nb": text("one", "output 2", "two", "three", "renewed"),
    "beside.nb": text("one", "two", "three", "beside"),
    "both.nb": text("one", "output 1", "two", "output of the user", "three", "both"),
  });
  const before = repo.files();

  const landed = await apply(pi, "edits");
  t.is(landed.details.state, "applied", landed.text);
  t.is(repo.read("near.nb"), text("ONE", "output 1", "TWO", "three", "near"));
  t.is(repo.read("rerun.nb"), text("one", "output 2", "two", "THREE", "rerun"));
  t.is(repo.read("cleared.nb"), text("one", "two", "THREE", "cleared"));
  t.is(repo.read("renewed.nb"), text("one", "output 2", "two", "THREE", "renewed"));
  t.is(repo.read("beside.nb"), text("one", "output of the child", "two", "three", "beside"));
  t.is(repo.read("stripped.nb"), text("ONE", "output 1", "two", "three", "stripped"));
  t.is(
    repo.read("both.nb"),
    text("one", "output 1", "two", "output of the user", "three", "both", "output of the child"),
  );
  t.is(repo.read("there.nb"), text("one", "output 1", "two", "three", "moved"));
  t.regex(landed.text, /^Not written with .*runs\/1\/files: rerun\.nb$/m);
  t.regex(await pi.command("/crew undo edits"), /^Undid/);
  t.deepEqual(repo.files(), before);

  const refused = await apply(pi, "deletes");
  t.like(refused.details, { state: "conflict", conflicts: listed("gone.nb") });
  t.regex(refused.text, /A filter hides content .*gone\.nb.*take it out of the files, then apply again/);
  t.deepEqual(repo.files(), before);
  repo.write({ "gone.nb": text("one", "two", "three", "gone") });
  t.like((await apply(pi, "deletes")).details, { state: "applied" });
  t.false(repo.has("gone.nb"));
});

test("work that a filter strips is named, outlives the removal, and is applied", async (t) => {
  const repo = aRepoWithNotebooks(t, "a", "b").write({ "uncommitted.txt": "draft\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const { ran, idle } = await runWorkers(pi, {
    ran: "echo output 2 >> a.nb; touch -t 200101010000 a.nb; git add -A; git status",
    idle: "touch a.nb",
  });
  t.like(ran.artifacts, { changed: listed(), keptBytes: { paths: listed("a.nb") }, merge: { state: "clean" } });
  t.is(idle.artifacts.keptBytes, undefined);
  const told = resultText(ran);
  t.notRegex(told, /Changed: nothing/);
  t.regex(told, /exact bytes from .*files: a\.nb/);
  const shown = await pi.command("/crew diff ran");
  t.notRegex(shown, /changes nothing/);
  t.regex(shown, /"a\.nb"\. Its exact bytes are in .*runs\/1\/files/);

  t.like((await apply(pi, "ran")).details, { state: "applied", changed: listed("a.nb") });
  t.is(repo.read("a.nb"), ran.tree.read("a.nb"));
  t.regex((await apply(pi, "ran")).text, /^Nothing to apply/);
  const applied = repo.read("a.nb");
  repo.write({ "a.nb": applied.replace("output 2\n", "") });
  t.regex((await apply(pi, "ran")).text, /^Nothing written.*\nNot written with .*: a\.nb$/);
  repo.write({ "a.nb": applied });
  t.is(await pi.command("/crew remove idle"), "removed idle");

  await continued(pi, ran, edit("a.nb", "s/output 2/output 3/"));
  const written = `${ran.tree.read("a.nb")}output 4\n`;
  ran.tree.write({ "a.nb": written });
  t.regex(await pi.command("/crew diff ran"), /result 3/);
  ran.tree.write({ "b.nb": `${ran.tree.read("b.nb")}output by hand\n` }).git("add", "b.nb");
  const kept = await pi.command("/crew remove ran");
  t.regex(kept, /^kept ran.*bytes that git does not store and no result has kept: b\.nb\n/s);
  const removed = await pi.command(kept.match(/\/crew remove .*/)[0]);
  t.regex(readFileSync(join(removed.match(/Set aside in (\S+)/)[1], "b.nb"), "utf8"), /output by hand/);
  t.regex(await pi.command(removed.match(/Not all.* applied\. Apply it: (.*)/)[1]), /^Applied result 3/);
  t.is(repo.read("a.nb"), written);

  const { late } = await runWorkers(pi, { late: "echo output 5 >> b.nb" });
  t.regex(await pi.command("/crew remove late"), /not applied/);
  repo.write({ "uncommitted.txt": null }).git("update-ref", "-d", removed.match(/refs\/pi-crews-salvage\S+/)[0]);
  repo.git("gc", "--quiet", "--prune=now");
  t.not(repo.tryGit("cat-file", "-e", late.artifacts.baseCommit).status, 0);
  t.regex((await apply(pi, "late")).text, /^Applied/);
  t.regex(repo.read("b.nb"), /output 5/);
});

test("a refresh and a check leave the child's hidden content as it was", async (t) => {
  const repo = aRepoWithNotebooks(t, "a", "b", "c");
  const check = "for f in a b c; do echo output of the check >> $f.nb; done; echo code >> a.nb; echo code >> b.nb";
  const agent = `---\n${JSON.stringify({ isolation: "worktree", check })}\n---\nWork.`;
  const { pi } = await startPi(t, { cwd: repo.path, files: { "agents/checked.md": agent } });
  const { w } = await runWorkers(pi, { w: "echo output 2 >> a.nb" }, "checked");
  t.like(w.artifacts, { check: { exitCode: 0 }, changed: listed(), keptBytes: { paths: listed("a.nb") } });
  t.is(w.tree.read("a.nb"), `${repo.read("a.nb")}output 2\n`);
  for (const file of ["b.nb", "c.nb"]) t.is(w.tree.read(file), repo.read(file));

  repo.write({ "a.nb": null });
  const refused = await continued(pi, w, "true", { refresh: true });
  t.regex(refused.error.message, /a filter hides from git would be lost .*a\.nb/);
  t.regex(w.tree.read("a.nb"), /output 2/);

  repo.write({ "a.nb": text("one", "two", "three", "USER"), "b.nb": null });
  t.like(await continued(pi, w, "true", { refresh: true }), { status: "completed" });
  t.is(w.tree.read("a.nb"), text("one", "output 1", "two", "three", "USER", "output 2"));
  t.false(w.tree.has("b.nb"));
});

test("output that the user cleared stays cleared after a refresh, and a check counts only for the bytes it saw", async (t) => {
  const repo = aRepoWithNotebooks(t, "a", "b");
  const agent = `---\n${JSON.stringify({ isolation: "worktree", check: "! grep -q bad a.nb" })}\n---\nWork.`;
  const { pi } = await startPi(t, { cwd: repo.path, files: { "agents/checked.md": agent } });
  const { w } = await runWorkers(pi, { w: "echo five >> a.nb" }, "checked");
  const cleared = text("one", "two", "three", "b");
  repo.write({ "b.nb": cleared, "other.txt": "new\n" });
  const refreshed = await continued(pi, w, "touch b.nb", { refresh: true });
  t.deepEqual(refreshed.artifacts.keptBytes.paths, listed("a.nb"));
  t.regex((await pi.call("apply_agent", { name: "w", dryRun: true })).text, /This exact result passed its check/);

  w.tree.write({ "a.nb": `${w.tree.read("a.nb")}output bad\n` });
  const landed = await apply(pi, "w");
  t.like(landed.details, { changed: listed("a.nb"), checkPassed: null });
  t.regex(landed.text, /No check or review of this exact result/);
  t.is(repo.read("b.nb"), cleared);
});

test("an LFS file is applied after its worktree is removed and LFS is pruned", async (t) => {
  const repo = aRepo(t);
  repo.git("lfs", "install", "--local");
  repo.commit({ ".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n", "old.psd": "\0old\r\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const { art } = await runWorkers(pi, { art: "printf '\\0new' > new.psd; printf '\\0repainted' > old.psd" });
  t.deepEqual(art.artifacts.keptBytes.paths.paths.toSorted(), ["new.psd", "old.psd"]);

  const copy = join(art.artifacts.keptBytes.folder, "new.psd");
  writeFileSync(copy, "damaged");
  t.regex(await pi.command("/crew remove art"), /^kept art.*no result has kept: new\.psd/s);
  writeFileSync(copy, "\0new");
  t.regex(await pi.command("/crew remove art"), /^removed art\n.*not applied/);
  const stored = () => readdirSync(repo.at(".git/lfs/objects"), { recursive: true }).filter((name) => name.length > 64);
  repo.git("lfs", "prune");
  t.is(stored().length, 1);

  t.like((await apply(pi, "art")).details, { state: "applied" });
  t.deepEqual([repo.read("new.psd"), repo.read("old.psd")], ["\0new", "\0repainted"]);
});

test("line endings, ident, permissions and links arrive as meant, and git-crypt's plain text is stored nowhere", async (t) => {
  const repo = aRepo(t);
  repo.git("crypt", "init");
  repo.commit({
    ".gitattributes": "*.txt text=auto\n*.c ident\n*.key filter=git-crypt\n",
    "unix.txt": text("one", "two"),
    "dos.txt": "one\r\ntwo\r\n",
    "a.key": "SECRET\n",
  });
  repo.commit({ "main.c": text("/* $Id$ */", "one") });
  repo.write({ "main.c": null }).git("checkout", "main.c");
  const { pi } = await startPi(t, { cwd: repo.path });
  const { w } = await runWorkers(pi, {
    w: [
      "printf 'new\\r\\n' > new.txt; printf 'one\\r\\nTWO\\r\\n' | tee unix.txt > dos.txt",
      "echo two >> main.c; echo SECRET too >> a.key",
      'echo token > private; chmod 600 private; echo open > open; ln -s "$PWD/open" link',
    ].join("; "),
  });
  t.deepEqual(w.artifacts.keptBytes.paths.paths.toSorted(), ["dos.txt", "new.txt", "unix.txt"]);
  t.regex(await pi.command("/crew remove w"), /^removed w/);

  const landed = await apply(pi, "w");
  t.regex(landed.text, /^Not written with .*: unix\.txt$/m);
  t.deepEqual(
    ["new.txt", "dos.txt", "unix.txt"].map((file) => repo.read(file)),
    ["new\r\n", "one\r\nTWO\r\n", "one\nTWO\n"],
  );
  t.is(repo.read("main.c"), text(`/* $Id: ${repo.git("hash-object", "main.c")} $ */`, "one", "two"));
  t.is(repo.read("a.key"), text("SECRET", "SECRET too"));
  t.is(statSync(repo.at("private")).mode & 0o777, 0o600);
  t.is(statSync(repo.at("open")).mode, statSync(repo.at("unix.txt")).mode);
  t.is(readlinkSync(repo.at("link")), realpathSync(repo.at("open")));
  t.like((await apply(pi, "w")).details, { state: "already_applied" });

  const records = readdirSync(dirname(w.artifacts.patchPath), { recursive: true, withFileTypes: true });
  const stored = records
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name)));
  t.notRegex(stored.join() + repo.git("cat-file", "--batch-all-objects", "--batch"), /SECRET/);
});

test("a renamed and edited file keeps no worktree, and the removal says how to apply the work", async (t) => {
  const repo = aRepo(t, { a: "one\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { w: "git mv a c && echo two >> c", staged: "echo draft > d && git add d && echo final > d" });
  t.regex(await pi.command("/crew remove staged"), /^kept staged.*staged content/s);

  const removed = await pi.command("/crew remove w");
  t.regex(removed, /^removed w\n {2}Its work is not applied\. Apply it: \/crew apply w\n/);
  execSync(removed.match(/git apply .*/)[0], { cwd: repo.path });
  t.deepEqual([repo.has("a"), repo.read("c")], [false, "one\ntwo\n"]);
});
