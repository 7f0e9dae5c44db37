// The repositories that the benchmark runs on. They are made once, and kept in the work folder.
import { randomFillSync } from "node:crypto";
import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { git } from "./shell.ts";

export type Shape = {
  files: number;
  /** Files per folder, on average, and how many folders a folder has. */
  perFolder?: number;
  branching?: number;
  /** Files in an ignored `node_modules`. */
  dependencies?: number;
  /** Files of 100 MiB that do not compress. */
  huge?: number;
  rules?: "crlf" | "lfs";
  edited?: number;
  /** Each save writes a new file and renames it over the old, so folders change between snapshots. */
  editorSaves?: boolean;
};

export const SHAPES: Record<string, Shape> = {
  "200": { files: 200, edited: 10 },
  "10k": { files: 10_000 },
  "100k": { files: 100_000 },
  deep: { files: 10_000, perFolder: 3, branching: 2, dependencies: 30_000 },
  huge: { files: 200, huge: 4, edited: 10 },
  changed: { files: 20_000, edited: 5000 },
  crlf: { files: 10_000, rules: "crlf" },
  lfs: { files: 2000, rules: "lfs" },
  editor: { files: 30_000, editorSaves: true },
};

export type Checkout = { path: string; shape: Shape; files: string[]; bytes: number };

function seeded(seed: number): () => number {
  return () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return (seed + 0.5) / 2 ** 32;
  };
}

function writeSources(
  root: string,
  count: number,
  { perFolder = 15, branching = 6 }: Partial<Shape>,
  eol = "\n",
): void {
  const random = seeded(count);
  const word = (): string => Math.floor(random() ** 3 * 1e6).toString(36);
  const corpus = Array.from({ length: 40_000 }, () => `  const ${word()} = ${word()}(${word()}, ${word()});${eol}`);
  const folders = [root];
  for (let n = 1; n < count / perFolder; n++)
    folders.push(join(folders[Math.floor((n - 1) / branching)], `${word()}-${n}`));
  for (const folder of folders) mkdirSync(folder, { recursive: true });
  for (let n = 0; n < count; n++) {
    // Log-normal, as source files are: the median is near 4 KB and the mean near 10 KB.
    const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
    const lines = Math.min(20_000, Math.ceil(140 * Math.exp(1.3 * normal)));
    const start = Math.floor(random() * (corpus.length - lines));
    const folder = folders[Math.floor(random() ** 2 * folders.length)];
    writeFileSync(join(folder, `${word()}-${n}.ts`), `// ${n}${eol}${corpus.slice(start, start + lines).join("")}`);
  }
}

async function generate(path: string, shape: Shape): Promise<void> {
  writeSources(path, shape.files, shape, shape.rules === "crlf" ? "\r\n" : "\n");
  await git(path, ["init", "--quiet"]);
  writeFileSync(join(path, ".gitignore"), "node_modules/\n*.log\n");
  if (shape.rules === "crlf") writeFileSync(join(path, ".gitattributes"), "*.ts text=auto eol=crlf\n");
  if (shape.rules === "lfs") {
    await git(path, ["lfs", "install", "--local", "--skip-repo"]);
    await git(path, ["lfs", "track", "*.ts"]);
  }
  if (shape.dependencies) writeSources(join(path, "node_modules"), shape.dependencies, { perFolder: 7 });
  for (let n = 0; n < (shape.huge ?? 0); n++)
    writeFileSync(join(path, `asset-${n}.bin`), randomFillSync(Buffer.alloc(100 * 2 ** 20)));
  await git(path, ["add", "--all"]);
  await git(path, ["commit", "--quiet", "--message", "Start"]);
  await git(path, ["-c", "pack.window=0", "gc", "--quiet"]);
}

/** A shape's name, or the path of a repository, which is cloned and never changed. */
export async function prepare(name: string, work: string): Promise<Checkout> {
  const path = join(work, "trees", name in SHAPES ? name : `clone-${basename(resolve(name))}`);
  const ready = join(path, ".git", "bench-ready");
  const origin = name in SHAPES ? JSON.stringify(SHAPES[name]) : await git(name, ["rev-parse", "HEAD"]);
  if (!existsSync(ready) || readFileSync(ready, "utf8") !== origin) {
    rmSync(path, { recursive: true, force: true });
    mkdirSync(dirname(path), { recursive: true });
    await (name in SHAPES ? generate(path, SHAPES[name]) : git(".", ["clone", "--quiet", resolve(name), path]));
    writeFileSync(ready, origin);
  }
  await git(path, ["reset", "--quiet", "--hard"]);
  await git(path, ["clean", "--quiet", "-d", "--force"]);
  // Until the index is a second younger than the files, git reads them all again.
  await setTimeout(1100);
  await git(path, ["update-index", "--refresh", "--force-write-index"]);
  const staged = (await git(path, ["ls-files", "--stage", "-z"])).split("\0");
  const files = staged
    .filter((line) => /^100644 .*\t(?!(.*\/)?\.|.*\.bin$)/.test(line))
    .map((line) => line.split("\t")[1]);
  const bytes = staged.reduce(
    (sum, line) => sum + (line ? lstatSync(join(path, line.split("\t")[1])).blocks * 512 : 0),
    0,
  );
  return { path, shape: SHAPES[name] ?? { files: files.length }, files, bytes };
}

/** `count` files from all over the tree. Different offsets give different files. */
export function pick({ files }: Checkout, count: number, offset: number): string[] {
  const step = files.length / count;
  return Array.from({ length: count }, (_, n) => files[Math.floor(n * step + offset) % files.length]);
}

export function edit({ shape }: Checkout, root: string, files: string[], text: string): void {
  const line = `// ${text}${shape.rules === "crlf" ? "\r\n" : "\n"}`;
  for (const file of files.map((name) => join(root, name))) {
    if (!shape.editorSaves) appendFileSync(file, line);
    else {
      writeFileSync(`${file}~`, readFileSync(file, "latin1") + line, "latin1");
      renameSync(`${file}~`, file);
    }
  }
}

/** A typical piece of work: 50 edited files, and 20 new ones. */
export function makeDirty(checkout: Checkout, root: string, offset: number, text: string): void {
  const edited = checkout.shape.edited ?? 50;
  edit(checkout, root, pick(checkout, edited, offset), text);
  for (const file of pick(checkout, Math.min(20, edited), offset))
    writeFileSync(join(root, `${file}.${offset}.txt`), `${file} ${text}\n`);
}
