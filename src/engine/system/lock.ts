// A lock between processes. Each contender writes a ticket, and holds the lock once it has hard-linked the ticket to
// the lock's name, so a crash never leaves a lock half written. Tickets also keep the order of the line.
import { randomUUID } from "node:crypto";
import { link, readdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { CrewError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import { type Clock, systemClock } from "./clock.ts";
import { makePrivateFolder } from "./files.ts";
import { type Writer, writeProcessFile, writerOf } from "./process-file.ts";

const ABANDONED_AFTER_MS = 10 * 60_000;
const POLL_MS = 5;
const SLOWEST_POLL_MS = 100;
/** How long a free lock is left to earlier contenders. One of them may be suspended, and must not stop the line. */
const COURTESY_MS = 250;

type LockOptions = {
  /** Completes "Another Pi process is ...". */
  activity?: string;
  clock?: Clock;
};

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
    await writeProcessFile(ticket, token);
    await acquire(file, ticket, signal ?? new AbortController().signal, options);
  } finally {
    await rm(ticket, { force: true });
  }
  try {
    return await work();
  } finally {
    const holder = await writerOf(file);
    if ("token" in holder && holder.token === token) await rm(file, { force: true });
  }
}

async function acquire(file: string, ticket: string, signal: AbortSignal, options: LockOptions): Promise<void> {
  const { clock = systemClock, activity = "changing worktrees of this repository" } = options;
  const since = clock.now();
  let lastMoved = since;
  let lastAhead = -1;
  for (;;) {
    const ahead = await countAhead(file, ticket);
    const now = clock.now();
    if (ahead !== lastAhead) lastMoved = now;
    lastAhead = ahead;
    if ((ahead === 0 || now - lastMoved >= COURTESY_MS) && (await tryToTake(file, ticket))) return;

    const holder = await writerOf(file);
    if (isAbandoned(holder) && (await clearAbandoned(file, ticket))) continue;
    if (now - since >= LIMITS.lockWaitMs) throw busy(file, holder, activity);
    // The longer nothing has moved, the less often we look.
    await clock.sleep(Math.min(SLOWEST_POLL_MS, POLL_MS + (now - lastMoved) / 20), signal);
  }
}

/** Also sweeps the tickets of contenders that died in the line. */
async function countAhead(file: string, ticket: string): Promise<number> {
  const prefix = `${basename(file)}.ticket-`;
  const earlier = (await readdir(dirname(file))).filter((name) => name.startsWith(prefix) && name < basename(ticket));
  let ahead = 0;
  for (const path of earlier.map((name) => join(dirname(file), name))) {
    const writer = await writerOf(path);
    if (isAbandoned(writer)) await rm(path, { force: true });
    else if (writer.state !== "absent") ahead++;
  }
  return ahead;
}

async function tryToTake(file: string, ticket: string): Promise<boolean> {
  try {
    await link(ticket, file);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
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
  if (!(await tryToTake(guard, ticket))) return isAbandoned(await writerOf(guard)) && clearAbandoned(guard, ticket);
  try {
    if (isAbandoned(await writerOf(file))) await rm(file, { force: true });
    return true;
  } finally {
    await rm(guard, { force: true });
  }
}

function busy(file: string, holder: Writer, activity: string): CrewError {
  const named = "pid" in holder ? ` (process ${holder.pid} on ${holder.host})` : "";
  const unchecked = holder.state === "damaged" || holder.state === "unreachable";
  const wayOut = unchecked ? ` If no such process runs, delete ${file}; it expires after ten minutes.` : "";
  return new CrewError({
    code: "WORKSPACE_BUSY",
    reason: "lock-held",
    message: `Another Pi process${named} is ${activity}. Try again shortly.${wayOut}`,
  });
}
