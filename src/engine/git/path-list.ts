import { isAscii } from "node:buffer";
import { type GitPath, onDisk } from "./git-path.ts";

/** Paths packed into memory that threads share. Path `n` lies between `starts[n]` and `starts[n + 1]`. */
export type PathList = { count: number; bytes: Uint8Array; starts: Uint32Array };

export const sharedBytes = (count: number): Uint8Array => new Uint8Array(new SharedArrayBuffer(count));
export const sharedWords = (count: number): Uint32Array => new Uint32Array(new SharedArrayBuffer(count * 4));
export const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

export function sharedWordsOf(numbers: number[]): Uint32Array {
  const words = sharedWords(numbers.length);
  words.set(numbers);
  return words;
}

export function packPaths(paths: readonly GitPath[]): PathList {
  const starts = sharedWords(paths.length + 1);
  for (let n = 0; n < paths.length; n++) starts[n + 1] = starts[n] + paths[n].length;
  const bytes = sharedBytes(starts[paths.length]);
  asBuffer(bytes).write(paths.join(""), "latin1");
  return { count: paths.length, bytes, starts };
}

/** How many paths are decoded at once. More is quicker, but a long string would outlive V8's young generation. */
const ROWS_PER_DECODE = 128;

export class PathReader {
  readonly count: number;
  readonly #text: Buffer;
  readonly #starts: Uint32Array;

  constructor(list: PathList) {
    this.count = list.count;
    this.#text = asBuffer(list.bytes);
    this.#starts = list.starts;
  }

  at(row: number): GitPath {
    return this.#text.toString("latin1", this.#starts[row], this.#starts[row + 1]) as GitPath;
  }

  /**
   * Visits the rows from `from` up to `to` with their `onDisk` paths. Several jobs share this loop, so V8 compiles each
   * job's body once, where a loop of its own would be compiled twice on every thread.
   */
  eachOnDisk(root: string, from: number, to: number, visit: (path: string | Buffer, row: number) => void): void {
    const starts = this.#starts;
    const prefix = `${root}/`;
    for (let row = from; row < to; ) {
      const [first, end] = [starts[row], Math.min(to, row + ROWS_PER_DECODE)];
      const bytes = this.#text.subarray(first, starts[end]);
      const [text, plain] = [bytes.toString("latin1"), isAscii(bytes)];
      for (; row < end; row++) {
        const path = text.slice(starts[row] - first, starts[row + 1] - first) as GitPath;
        visit(plain ? prefix + path : onDisk(root, path), row);
      }
    }
  }

  /** In a sorted list: the first row whose path is not before `path`. */
  firstFrom(path: string, low = 0, high = this.count): number {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#compare(middle, path) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** In a sorted list: the row of `path`, or -1. */
  find(path: GitPath): number {
    const row = this.firstFrom(path);
    return row < this.count && this.#compare(row, path) === 0 ? row : -1;
  }

  /** In a sorted list: the rows below a folder, as first and one past the last. */
  below(folder: GitPath): [number, number] {
    if (folder === "") return [0, this.count];
    const first = this.firstFrom(`${folder}/`);
    // "0" is the character after "/".
    return [first, this.firstFrom(`${folder}0`, first)];
  }

  /** In a sorted list: whether any path lies below this folder. */
  hasBelow(folder: GitPath): boolean {
    const [first, end] = this.below(folder);
    return first < end;
  }

  #compare(row: number, path: string): number {
    const start = this.#starts[row];
    const length = this.#starts[row + 1] - start;
    for (let n = 0; n < length && n < path.length; n++) {
      const difference = this.#text[start + n] - path.charCodeAt(n);
      if (difference !== 0) return difference;
    }
    return length - path.length;
  }
}

/** The rows of a list, in the order of their paths. */
export function sortRows(list: PathList): number[] {
  const reader = new PathReader(list);
  const paths = Array.from({ length: list.count }, (_, row) => reader.at(row));
  return [...paths.keys()].sort((a, b) => (paths[a] < paths[b] ? -1 : 1));
}

export const sortJob = { module: import.meta.url, run: sortRows };
