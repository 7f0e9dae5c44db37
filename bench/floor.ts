// The least that an operation can take in Node: its system calls and hashing on all cores, and no other work.
import { hash } from "node:crypto";
import { once } from "node:events";
import { closeSync, fstatSync, lstatSync, openSync, readdirSync, readSync } from "node:fs";
import { enableCompileCache, flushCompileCache, getCompileCacheDir } from "node:module";
import { availableParallelism } from "node:os";
import { dirname } from "node:path";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

export type Floor = keyof typeof FLOORS;

/** `taken` counts the paths that the threads have claimed. */
type Share = { floor: Floor; text: string; taken: Int32Array };

const BATCH = 64;
const buffer = Buffer.allocUnsafeSlow(256 * 1024);
const isFolder = (path: string): boolean => path.endsWith("/");

const FLOORS = {
  lstat: (path: string): unknown => lstatSync(path, { throwIfNoEntry: false }),
  list: (path: string): unknown => [FLOORS.lstat(path), isFolder(path) && readdirSync(path)],
  hash(path: string): unknown {
    if (isFolder(path)) return readdirSync(path);
    const fd = openSync(path, "r");
    fstatSync(fd);
    for (let read = buffer.length; read === buffer.length; hash("sha1", buffer.subarray(0, read), "binary"))
      read = readSync(fd, buffer);
    return closeSync(fd);
  },
};

/** `list` is timed from the start of the threads, as a first snapshot is. The others are timed once they are warm. */
async function measure(floor: Floor, root: string): Promise<void> {
  const [{ git }, { timed }] = await Promise.all([import("./shell.ts"), import("./measure.ts")]);
  const staged = (await git(root, ["ls-files", "--stage", "-z"])).split("\0");
  const files = staged.filter((line) => line.startsWith("100")).map((line) => `${root}/${line.split("\t")[1]}`);
  const text = [...new Set(files.map((file) => `${dirname(file)}/`)), ...files].join("\0");
  const share: Share = { floor, text, taken: new Int32Array(new SharedArrayBuffer(4)) };
  enableCompileCache();
  const env = { NODE_COMPILE_CACHE: getCompileCacheDir() };
  const threads: Worker[] = [];
  const pass = (): Promise<unknown> => {
    while (threads.length < availableParallelism())
      threads.push(new Worker(import.meta.filename, { workerData: share, env }));
    share.taken[0] = 0;
    for (const thread of threads) thread.postMessage("");
    return Promise.all(threads.map((thread) => once(thread, "message")));
  };
  if (floor !== "list") await pass().then(pass);
  console.log(JSON.stringify((await timed(pass))[0]));
  process.exit();
}

function serve({ floor, text, taken }: Share): void {
  flushCompileCache();
  const paths = text.split("\0");
  parentPort?.on("message", () => {
    for (let from = Atomics.add(taken, 0, BATCH); from < paths.length; from = Atomics.add(taken, 0, BATCH)) {
      for (const path of paths.slice(from, from + BATCH)) FLOORS[floor](path);
    }
    parentPort?.postMessage("");
  });
}

if (isMainThread) await measure(process.argv[2] as Floor, process.argv[3]);
else serve(workerData);
