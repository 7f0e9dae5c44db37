import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { withFileLock } from "../../../src/engine/system/lock.ts";
import { becomeOwner, ownersOf } from "../../../src/engine/system/owner.ts";
import { ownIdentity } from "../../../src/engine/system/process-identity.ts";
import { errorText, sessionOpenText } from "../../../src/text/failures.ts";
import { aDiskThatIgnoresCase } from "../../support/disks.js";
import { inScope, lines, tempFolder } from "../../support/repos.js";

const HOLDER = join(import.meta.dirname, "../../support/lock-holder.js");
const anHourAgo = new Date(Date.now() - 3_600_000);

async function start(t, ...args) {
  const child = spawn(process.execPath, [HOLDER, ...args], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  t.teardown(() => child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return {
    pid: child.pid,
    finish: () => child.stdin.write("go\n") && exited,
    kill: () => child.kill("SIGKILL") && exited,
  };
}

/** Each sleep passes ten seconds at once. */
function hastyClock() {
  let now = 0;
  const sleep = async () => {
    now += 10_000;
  };
  return { now: () => now, sleep };
}

const aLock = (t) => join(tempFolder(t), "repo.lock");
const take = (file) => withFileLock(file, undefined, async () => "taken", { clock: hastyClock() });
const OWNER = ".owner-";
const runningOwner = (folder) => ownersOf(folder, OWNER).find(({ state }) => state === "running")?.pid;
const whyOwned = (folder) => ownersOf(folder, OWNER).map(sessionOpenText)[0];
const record = async (changes) => JSON.stringify({ version: 2, token: "t", ...(await ownIdentity()), ...changes });

test("a lock makes a private folder, and leaves nothing in it, also when the work fails", async (t) => {
  const file = join(tempFolder(t), "locks", "repo.lock");
  t.is(await take(file), "taken");
  await t.throwsAsync(
    withFileLock(file, undefined, () => Promise.reject(new Error("broke"))),
    { message: "broke" },
  );
  t.deepEqual(fs.readdirSync(dirname(file)), []);
  t.is(fs.statSync(dirname(file)).mode & 0o777, 0o700);
});

async function contend(t, file) {
  const log = join(tempFolder(t), "log");
  await (await start(t, "hold", file)).kill();
  const contenders = await Promise.all([1, 2, 3, 4].map(() => start(t, "count", file, log, "25")));
  const exits = await Promise.all(contenders.map((contender) => contender.finish()));
  t.deepEqual(exits, Array(4).fill([0, null]));

  const entries = lines(fs.readFileSync(log, "utf8"));
  const turns = entries.filter((_, index) => index % 2 === 0);
  t.is(turns.length, 100);
  t.deepEqual(
    entries,
    turns.flatMap((pid) => [pid, pid]),
  );
  const handovers = turns.filter((pid, index) => pid !== turns[index - 1]).length;
  t.true(handovers > 25, `the lock changed hands ${handovers} times`);
  t.deepEqual(fs.readdirSync(dirname(file)), []);
}

test("four processes that find a dead holder's lock never overlap, and take turns", (t) => contend(t, aLock(t)));

const onExFat = (await inScope(aDiskThatIgnoresCase)) ? test : test.skip;

onExFat("they do so on a disk without hard links too", async (t) => {
  const disk = aDiskThatIgnoresCase(t);
  fs.writeFileSync(join(disk, "file"), "");
  t.throws(() => fs.linkSync(join(disk, "file"), join(disk, "link")));
  await contend(t, join(disk, "locks", "repo.lock"));
});

test("a running holder keeps the lock however old it is, and is named", async (t) => {
  const file = aLock(t);
  const holder = await start(t, "hold", file);
  fs.utimesSync(file, anHourAgo, anHourAgo);
  const error = await t.throwsAsync(take(file), { code: "WORKSPACE_BUSY" });
  t.regex(errorText(error), new RegExp(`process ${holder.pid} on `));
  await holder.finish();
  t.is(await take(file), "taken");
});

test("a cancelled wait runs nothing and leaves no ticket", async (t) => {
  const file = aLock(t);
  await withFileLock(file, undefined, async () => {
    const stop = new AbortController();
    const waiting = withFileLock(file, stop.signal, async () => t.fail());
    stop.abort();
    await t.throwsAsync(waiting, { name: "AbortError" });
    t.deepEqual(fs.readdirSync(dirname(file)), ["repo.lock"]);
  });
});

test("a lock whose process id now belongs to another process is taken over", async (t) => {
  const file = aLock(t);
  fs.writeFileSync(file, await record({ started: "1" }));
  t.is(await take(file), "taken");
});

test("a lock of format version 1 is held or taken over by the state of its process", async (t) => {
  const file = aLock(t);
  fs.writeFileSync(file, await record({ version: 1, machine: undefined }));
  t.like((await t.throwsAsync(take(file))).problem, { holder: { state: "running" } });
  fs.writeFileSync(file, await record({ version: 1, machine: undefined, started: "1" }));
  t.is(await take(file), "taken");
});

test("a process that died while it cleared a lock does not block the next one", async (t) => {
  const file = aLock(t);
  for (const suffix of ["", ".clearing", ".ticket-1-x"])
    fs.writeFileSync(file + suffix, await record({ started: "1" }));
  t.is(await take(file), "taken");
  t.deepEqual(fs.readdirSync(dirname(file)), []);
});

test("a suspended contender does not stop the line", async (t) => {
  const file = aLock(t);
  fs.writeFileSync(`${file}.ticket-1-x`, await record({}));
  t.is(await take(file), "taken");
});

for (const [kind, content] of Object.entries({
  "from another host": () => record({ host: "elsewhere", machine: "another", pid: 2 ** 30 }),
  "from another container": () => record({ pidNamespace: "pid:[1]", pid: 2 ** 30 }),
  "of a later version": () => record({ version: 3, pid: 2 ** 30 }),
  "that is empty": () => "",
})) {
  test(`a lock ${kind} is taken over only when it is old`, async (t) => {
    const file = aLock(t);
    fs.writeFileSync(file, await content());
    const error = await t.throwsAsync(take(file), { code: "WORKSPACE_BUSY" });
    t.true(errorText(error).includes(`delete ${file}`));
    fs.utimesSync(file, anHourAgo, anHourAgo);
    t.is(await take(file), "taken");
  });

  test(`an owner file ${kind} counts as an owner at any age, and is named`, async (t) => {
    const file = join(tempFolder(t), ".owner-x");
    fs.writeFileSync(file, await content());
    fs.utimesSync(file, anHourAgo, anHourAgo);
    t.true(whyOwned(dirname(file)).includes(`delete ${file}`));
  });
}

test("a folder is owned until each owner has released it or died", async (t) => {
  const folder = join(tempFolder(t), "session");
  const other = await start(t, "own", folder);
  becomeOwner(folder, OWNER).release();
  t.regex(whyOwned(folder), new RegExp(`Pi process ${other.pid} \\(owner file .*\\.owner-`));
  t.is(runningOwner(folder), other.pid);
  await other.kill();
  t.is(runningOwner(folder), undefined);
  t.is(whyOwned(folder), undefined);
  t.is(fs.statSync(folder).mode & 0o777, 0o700);
});

test("owner files that cannot be read count as an owner", (t) => {
  const folder = tempFolder(t);
  fs.mkdirSync(join(folder, ".owner-x"));
  t.regex(whyOwned(folder), /cannot be read/);
});

test("no damage to a running holder's record frees its lock or its folder", async (t) => {
  const whole = await record({});
  const fields = Object.keys(JSON.parse(whole));
  const wrongType = fc.constantFrom(null, undefined, true, -1, 0, 1.5, 2 ** 53, [], {});
  const damaged = fc.oneof(
    fc.uint8Array({ maxLength: 200 }),
    fc.json(),
    fc.nat(whole.length).map((length) => whole.slice(0, length)),
    fc.tuple(fc.constantFrom(...fields), wrongType).map(([field, value]) => record({ [field]: value })),
    fc.constantFrom(`\ufeff${whole}`, `${whole}\r\n`, whole + " ".repeat(10_000)),
  );
  const file = join(tempFolder(t), ".owner-x");
  await fc.assert(
    fc.asyncProperty(damaged, async (content) => {
      fs.writeFileSync(file, await content);
      t.is(typeof whyOwned(dirname(file)), "string");
      await t.throwsAsync(take(file), { code: "WORKSPACE_BUSY" });
    }),
    { seed: 18, numRuns: 80 },
  );
});
