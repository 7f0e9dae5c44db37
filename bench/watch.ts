// What the watch on shared state adds to a child's command, and to the start of a child in the shared folder.
import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Child } from "../src/crew/child.ts";
import { SharedFolder } from "../src/crew/shared-folder.ts";
import { Repository } from "../src/engine/index.ts";
import { median } from "./measure.ts";
import { git } from "./shell.ts";

const MANY_REFS = 50_000;
const FILES = 200;

/** `before` runs ahead of each round, and is not timed. */
async function figure(rounds: number, work: () => Promise<unknown>, before?: () => Promise<unknown>): Promise<string> {
  const times: number[] = [];
  for (let round = 0; round < rounds; round++) {
    await before?.();
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return `${median(times).toFixed(2)} ms`;
}

async function measureCommands(repository: Repository, label: string): Promise<string[][]> {
  const worktree = await repository.createWorktree({ sessionId: "bench", name: `worker-${label.replace(/\W/g, "")}` });
  const watch = repository.checkout.watchSharedState(worktree, 1, worktree);
  await watch.started;
  const command = async () => (await watch.aroundCommand())();
  // The pause lets the file clock move on, as it does while a model writes its next command.
  const commit = () =>
    git(repository.folder, ["commit", "--quiet", "--allow-empty", "-m", "More"]).then(() => setTimeout(20));
  const rows = [
    [`The watch, for each command, with ${label}`, await figure(201, command)],
    [`The same, for the first command after the user's commit`, await figure(9, command, commit)],
  ];
  assert.equal(await watch.finish(), undefined);
  return rows;
}

async function measureStart(repository: Repository, name: string, tools: string[]): Promise<string[]> {
  const worktree = repository.worktree({ sessionId: "bench", name });
  const child = { worktree, definition: { profile: { tools } }, state: { run: 1 } } as unknown as Child;
  let environment: SharedFolder | undefined;
  const end = async () => assert.deepEqual((await environment?.save({ status: "completed" })) ?? {}, {});
  const start = async () => {
    environment = new SharedFolder(child, repository);
    await environment.prepare({});
    await environment.beforeWork();
  };
  const row = [`Watch and snapshot, at the start of a ${name} among ${FILES} files`, await figure(21, start, end)];
  await end();
  return row;
}

/** Rows of a label and a figure. */
export async function measureWatch(): Promise<string[][]> {
  const folder = mkdtempSync(join(tmpdir(), "pi-crews-bench-watch-"));
  const repo = join(folder, "project");
  const repository = new Repository(repo, { agentDir: join(folder, "agent"), sessionId: "bench" });
  try {
    await git(folder, ["init", "--quiet", repo]);
    for (let n = 0; n < FILES; n++) writeFileSync(join(repo, `${n}.txt`), `${n}\n`);
    await git(repo, ["add", "."]);
    await git(repo, ["commit", "--quiet", "--message", "Start"]);
    const rows = [
      await measureStart(repository, "scout", ["read"]),
      await measureStart(repository, "reviewer", ["read", "bash"]),
      ...(await measureCommands(repository, "one branch")),
    ];
    const head = (await git(repo, ["rev-parse", "HEAD"])).trim();
    const refs = Array.from({ length: MANY_REFS }, (_, n) => `${head} refs/${n % 2 ? "heads" : "tags"}/r${n}\n`);
    appendFileSync(join(repo, ".git", "packed-refs"), refs.join(""));
    await git(repo, ["pack-refs", "--all"]);
    return [...rows, ...(await measureCommands(repository, `${MANY_REFS} branches and tags`))];
  } finally {
    await repository.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
