import { readFileSync } from "node:fs";
import test from "ava";
import {
  aPlace,
  aWorker,
  failsWith,
  listed,
  NO_TRACES,
  reserve,
  startWorker,
  tracesOf,
  withVariables,
} from "../support/engine.js";
import { aRepo } from "../support/repos.js";

const everyObject = (repo) => repo.git("cat-file", "--batch-all-objects", "--batch");

function anEncryptedRepo(t) {
  const repo = aRepo(t);
  repo.git("crypt", "init");
  repo.commit({ ".gitattributes": "*.enc filter=git-crypt diff=git-crypt\n", "a.enc": "SECRET committed\n" });
  return repo;
}

function aRepoWithFilter(t) {
  const rotate = "tr A-Z N-ZA-M";
  const config = { "filter.rot.clean": rotate, "filter.rot.smudge": rotate };
  return aRepo(t, { ".gitattributes": "*.enc filter=rot\n", "a.enc": "SECRET committed\n" }, { config });
}

test("with Git LFS the child sees real content, and its edit can be restored after removal", async (t) => {
  const repo = aRepo(t);
  repo.git("lfs", "install", "--local");
  repo.commit({ ".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n", "art.psd": "\0original" });
  const worker = await aWorker(t, repo);
  t.is(worker.read("art.psd"), "\0original");
  const result = await worker.write({ "art.psd": "\0repainted" }).capture();
  t.regex(repo.git("show", `${result.commit}:art.psd`), /^version https:/);
  t.like(await worker.remove(), { outcome: "removed" });
  repo.git("apply", "--binary", result.patchPath);
  t.is(repo.read("art.psd"), "\0repainted");
});

test("with git-crypt the child and its git see plain text, which enters no object and no patch", async (t) => {
  const repo = anEncryptedRepo(t).write({ "b.enc": "SECRET untracked\n" });
  const worker = await aWorker(t, repo);
  t.is(worker.read("a.enc"), "SECRET committed\n");
  worker.commit({ "a.enc": "SECRET child's commit\n" });
  const result = await worker.write({ "c.enc": "SECRET child's file\n" }).capture();
  worker.write({ "d.enc": "SECRET stray\n" });
  t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
  t.notRegex(everyObject(repo) + readFileSync(result.patchPath), /SECRET/);
  t.is(repo.git("cat-file", "--filters", `${result.commit}:c.enc`), "SECRET child's file");
  t.true(repo.has(".git/git-crypt/keys/default"));
});

test("a salvage filters a file that was captured before its rule existed", async (t) => {
  const repo = aRepoWithFilter(t);
  const worker = await aWorker(t, repo);
  await worker.write({ late: "SECRET\n" }).capture();
  worker.write({ ".gitattributes": "*.enc filter=rot\nlate filter=rot\n" });
  const { salvaged } = await worker.remove({ salvage: true });
  t.is(repo.git("show", `${salvaged[0]}:late`), "FRPERG");
});

test("a file that moved between admission and the copy is still decrypted for the child", async (t) => {
  const repo = anEncryptedRepo(t);
  const place = aPlace(t, repo.path);
  const base = await reserve([place]);
  repo.write({ "a.enc": "SECRET later\n" });
  const worker = await place.create(base);
  t.is(worker.read("a.enc"), "SECRET committed\n");
  t.deepEqual(worker.status(), []);
});

for (const [name, attributes] of Object.entries({ deletes: null, empties: "" })) {
  test(`when the child ${name} the attributes that encrypt a file, no plain text is stored`, async (t) => {
    const repo = anEncryptedRepo(t);
    repo.commit({ "untouched.enc": "SECRET untouched\n" });
    const worker = await aWorker(t, repo);
    const result = await worker.write({ ".gitattributes": attributes, "a.enc": "SECRET edited\n" }).capture();
    t.like(result, { changed: listed(".gitattributes"), notInPatch: listed("a.enc") });
    t.like(await worker.remove(), { outcome: "kept" });
    t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
    t.is(worker.leftovers.read("a.enc"), "SECRET edited\n");
    t.notRegex(everyObject(repo), /SECRET/);
  });
}

for (const required of [true, false]) {
  test(`a missing filter program is named and nothing is left, with required=${required}`, async (t) => {
    const repo = aRepoWithFilter(t).write({ "a.enc": "SECRET edited\n" });
    repo.config({ "filter.rot.clean": "no-such-program", "filter.rot.required": required });
    const place = aPlace(t, repo.path);
    await failsWith(t, startWorker(place), { code: "WORKSPACE_UNAVAILABLE", text: /no-such-program/ });
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.notRegex(everyObject(repo), /SECRET/);
  });
}

test("a filter that fails at the capture makes no result, and the worktree is kept", async (t) => {
  const repo = aRepoWithFilter(t);
  const worker = await aWorker(t, repo);
  repo.config({ "filter.rot.clean": "false" });
  await failsWith(t, worker.write({ "a.enc": "SECRET edited\n" }).capture(), { text: /rot/ });
  await failsWith(t, worker.remove(), { text: /rot/ });
  t.is(worker.read("a.enc"), "SECRET edited\n");
  t.deepEqual(repo.refs("refs/pi-crews"), []);
  t.notRegex(everyObject(repo), /SECRET/);
});

test.serial("a filter that is set up in the environment is applied, as git applies it", async (t) => {
  const repo = aRepo(t, { ".gitattributes": "*.enc filter=rot\n" }).write({ "a.enc": "SECRET\n" });
  const variables = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "filter.rot.clean",
    GIT_CONFIG_VALUE_0: "tr A-Z N-ZA-M",
  };
  const worker = await withVariables(variables, () => aWorker(t, repo));
  t.is(repo.git("show", `${worker.ready.baseCommit}:a.enc`), "FRPERG");
});

test("a smudge filter that fails leaves no partial worktree", async (t) => {
  const repo = aRepoWithFilter(t);
  const place = aPlace(t, repo.path);
  const base = await reserve([place]);
  repo.config({ "filter.rot.smudge": "false" }).write({ "a.enc": "SECRET later\n" });
  await failsWith(t, place.create(base), { code: "WORKSPACE_UNAVAILABLE", text: /rot/ });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
});

test("a filter that only cleans, as for notebook output, blocks nothing", async (t) => {
  const config = { "filter.strip.clean": "grep -v ^output" };
  const repo = aRepo(t, { ".gitattributes": "*.nb filter=strip\n", "a.nb": "code\noutput 1\n" }, { config });
  const place = aPlace(t, repo.path);
  const base = await reserve([place]);
  repo.write({ "a.nb": "later\n" });
  const worker = await place.create(base);
  t.is(worker.read("a.nb"), "code\n");
  t.like(await worker.write({ "a.nb": "more code\noutput 2\n" }).capture(), { changed: listed("a.nb") });
});

test("a filter that is named in the attributes but not set up is no filter, as for git", async (t) => {
  const repo = aRepo(t, { ".gitattributes": "*.psd filter=absent\n", "a.psd": "pointer\n" });
  const worker = await aWorker(t, repo.write({ "b.psd": "user\n" }));
  t.like(await worker.write({ "a.psd": "child\n" }).capture(), { changed: listed("a.psd") });
});

for (const autocrlf of ["true", "input", "false"]) {
  test(`under core.autocrlf=${autocrlf} and core.safecrlf, untouched lines keep their endings`, async (t) => {
    const repo = aRepo(t, { "dos.txt": "one\r\ntwo\r\nthree\r\n" });
    repo.config({ "core.autocrlf": autocrlf, "core.safecrlf": true }).write({ "mixed.txt": "one\r\ntwo\n" });
    const worker = await aWorker(t, repo);
    const result = await worker.write({ "dos.txt": "one\r\nTWO\r\nthree\r\n" }).capture();
    t.deepEqual(result.files, [{ path: "dos.txt", added: 1, removed: 1 }]);
    t.is(repo.git("show", `${result.commit}:dos.txt`), "one\r\nTWO\r\nthree\r");
    t.like(await worker.remove(), { outcome: "removed" });
  });
}
