// A lock between processes. Each contender writes a ticket, and holds the lock once it has hard-linked the ticket to
// the lock's name, so a crash never leaves a lock half written. Tickets also keep the order of the line.

import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { link, readdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type PQueue from "p-queue";
import { EngineError, type Problem } from "../errors.ts";
import { type Clock, systemClock } from "./clock.ts";
import { codeOf } from "./file-stats.ts";
import { makePrivateFolder } from "./files.ts";
import { holderOf, type Writer, writeProcessFile, writerOf } from "./process-file.ts";

const ABANDONED_AFTER_MS = 10 * 60_000;
const LONGEST_WAIT_MS = 60_000;
const POLL_MS = 5;
const SLOWEST_POLL_MS = 100;
/** How long a free lock is left to earlier contenders. One of them may be suspended, and must not stop the line. */
const COURTESY_MS = 250;

type LockOptions = { lock?: Problem<"lock-held">["lock"]; clock?: Clock };

/** Runs `work` while this process holds the lock `file`. Fails with "lock-held" after waiting for a minute. */
export async function withFileLock<T>(
  file: string,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  options: LockOptions = {},
): Promise<T> {
  signal?.throwIfAborted();
  await makePrivateFolder(dirname(file));
  const token = randomUUID();
  const ticket = `${file}.ticket-${Date.now()}-${token}`;
  try {
    writeProcessFile(ticket, token);
    await acquire(file, ticket, signal ?? new AbortController().signal, options);
  } finally {
    await rm(ticket, { force: true });
  }
  try {
    return await work();
  } finally {
    const holder = writerOf(file);
    if ("token" in holder && holder.token === token) await rm(file, { force: true });
  }
}

/** `withFileLock` behind a queue, so that the callers in one process take turns without polling. */
export async function withQueuedLock<T>(
  queue: PQueue,
  file: string,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  options?: LockOptions,
): Promise<T> {
  // The queue would free the turn on an abort while the work still runs, so it gets the signal only for the wait.
  const waiting = new AbortController();
  const giveUp = (): void => waiting.abort(signal?.reason);
  signal?.throwIfAborted();
  signal?.addEventListener("abort", giveUp, { once: true });
  const takeTurn = (): Promise<T> => {
    signal?.removeEventListener("abort", giveUp);
    return withFileLock(file, signal, work, options);
  };
  return queue.add(takeTurn, { signal: waiting.signal });
}

async function acquire(file: string, ticket: string, signal: AbortSignal, options: LockOptions): Promise<void> {
  const { clock = systemClock, lock = "worktree-list" } = options;
  const since = clock.now();
  let lastMoved = since;
  let lastAhead = -1;
  for (;;) {
    const ahead = await countAhead(file, ticket);
    const now = clock.now();
    if (ahead !== lastAhead) lastMoved = now;
    lastAhead = ahead;
    if ((ahead === 0 || now - lastMoved >= COURTESY_MS) && (await tryToTake(file, ticket))) return;

    const holder = writerOf(file);
    if (isAbandoned(holder) && (await clearAbandoned(file, ticket))) continue;
    if (now - since >= LONGEST_WAIT_MS)
      throw new EngineError({ reason: "lock-held", lock, file, holder: holderOf(file, holder) });
    // The longer nothing has moved, the less often we look.
    await clock.sleep(Math.min(SLOWEST_POLL_MS, POLL_MS + (now - lastMoved) / 20), signal);
  }
}

/** Counts the tickets that are older than ours, and deletes those of contenders that died while they waited. */
async function countAhead(file: string, ticket: string): Promise<number> {
  const prefix = `${basename(file)}.ticket-`;
  const earlier = (await readdir(dirname(file))).filter((name) => name.startsWith(prefix) && name < basename(ticket));
  let ahead = 0;
  for (const path of earlier.map((name) => join(dirname(file), name))) {
    const writer = writerOf(path);
    if (isAbandoned(writer)) await rm(path, { force: true });
    else if (writer.state !== "absent") ahead++;
  }
  return ahead;
}

const NO_HARD_LINKS = ["EPERM", "ENOTSUP", "ENOSYS"];

async function tryToTake(file: string, ticket: string): Promise<boolean> {
  try {
    await link(ticket, file).catch((error) => {
      if (!NO_HARD_LINKS.includes(codeOf(error))) throw error;
      // On exFAT and some network disks the lock is a copy. A crash can leave that empty, and then it expires by age.
      writeFileSync(file, readFileSync(ticket), { flag: "wx", mode: 0o600 });
    });
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

/** Age counts only where the holder cannot be checked: a running one keeps the lock however long it takes. */
function isAbandoned(writer: Writer): boolean {
  if (writer.state === "absent" || writer.state === "running") return false;
  return writer.state === "ended" || writer.ageMs > ABANDONED_AFTER_MS;
}

/**
 * Two contenders may find the same abandoned lock, and the slower would delete the faster one's new lock. So deleting
 * takes a second lock, under which the first is judged again. That one can be abandoned as well.
 */
async function clearAbandoned(file: string, ticket: string): Promise<boolean> {
  const guard = `${file}.clearing`;
  if (!(await tryToTake(guard, ticket))) return isAbandoned(writerOf(guard)) && clearAbandoned(guard, ticket);
  try {
    if (isAbandoned(writerOf(file))) await rm(file, { force: true });
    return true;
  } finally {
    await rm(guard, { force: true });
  }
}
