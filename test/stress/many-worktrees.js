// Makes and removes worktrees from four processes on one repository, beside a running `git gc` and a user who makes
// branches. Too slow for the test suite:
//
//   node_modules/.bin/node test/stress/many-worktrees.js [worktrees, 1000 by default]
import assert from "node:assert/strict";
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { Place, startWorker } from "../support/engine.js";
import { BASE_REFS, RESULT_REFS } from "../support/records.js";
import { aRepo, inScope, tempFolder } from "../support/repos.js";

const PROCESSES = 4;

async function makeAndRemove({ session, count }) {
  const place = Place.open(session);
  for (let n = 0; n < count; n++) {
    const worker = await startWorker(place.sibling(`worker-${n}`));
    const work = `${session.sessionId} ${n}`;
    const result = await worker.write({ "src/0.txt": `${work}\n` }).capture();
    assert.deepEqual(result.changed.paths, ["src/0.txt"]);
    assert.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
    assert.ok(readFileSync(result.patchPath, "utf8").includes(`+${work}\n`));
  }
  await place.repository.close();
}

/** Returns the branches that were made. A `git gc` may fail when it meets a lock, and is then simply run again. */
async function actAsUser(repo, isOver) {
  const git = (...args) => promisify(execFile)("git", args, { cwd: repo.path });
  const branches = [];
  const collections = { finished: 0, failed: 0 };
  while (!isOver()) {
    const collection = git("gc", "--quiet").then(
      () => collections.finished++,
      ({ stderr }) => {
        collections.failed++;
        console.log(`git gc: ${stderr.split("\n")[0]}`);
      },
    );
    const branch = `refs/heads/user-${branches.length}`;
    await git("update-ref", branch, "HEAD");
    branches.push(branch);
    await collection;
    await setTimeout(100);
  }
  return { branches, collections };
}

async function stress(scope, total) {
  const repo = aRepo(scope, Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`src/${n}.txt`, `${n}\n`])));
  const { files, index } = repo.write({ "src/1.txt": "dirty\n", "untracked.txt": "new\n" }).state();
  const agentDir = tempFolder(scope);
  const startedAt = performance.now();

  let exits;
  const user = actAsUser(repo, () => exits !== undefined);
  exits = await Promise.all(
    Array.from({ length: PROCESSES }, async (_, n) => {
      const share = {
        session: { checkout: repo.path, agentDir, sessionId: `session-${n}` },
        count: Math.floor((total + n) / PROCESSES),
      };
      return (await once(fork(import.meta.filename, ["--share", JSON.stringify(share)]), "exit"))[0];
    }),
  );
  const { branches, collections } = await user;

  assert.deepEqual(exits, Array(PROCESSES).fill(0), "a process failed");
  assert.deepEqual(repo.refs("refs/heads/user-*"), branches.toSorted());
  assert.deepEqual(repo.refs(RESULT_REFS, BASE_REFS), []);
  assert.deepEqual(repo.worktrees(), []);
  assert.deepEqual([repo.files(), repo.state().index], [files, index]);
  assert.equal(repo.damage(), "");
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  console.log(`${total} worktrees made and removed by ${PROCESSES} processes in ${seconds} s, with no failure.`);
  console.log(`git gc finished ${collections.finished} times and failed ${collections.failed} times.`);
  console.log(`All ${branches.length} new branches remain, and git fsck is clean.`);
}

const [argument = "1000", share] = process.argv.slice(2);
if (argument === "--share") await makeAndRemove(JSON.parse(share));
else if (/^[1-9]\d*$/.test(argument)) await inScope((scope) => stress(scope, Number(argument)));
else throw new Error(`Expected a number of worktrees, not ${JSON.stringify(argument)}.`);
