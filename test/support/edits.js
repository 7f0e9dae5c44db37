// Random edits for property tests. The names are few, so that edits meet, and files and folders change places.
import { chmodSync, lstatSync, mkdirSync, renameSync, statSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import fc from "fast-check";
import { executable, link } from "./repos.js";

export const START = {
  ".gitignore": "*.log\n",
  a: "1\n",
  "b/a": "2\n",
  "b/c/a": "3\n",
  "c.txt": "4\n",
  "d/c.txt": "5\n",
};

/** `PI_CREWS_SEED` and `PI_CREWS_RUNS` widen the search beyond what the suite has time for. */
export const seeded = (numRuns) => ({
  seed: Number(process.env.PI_CREWS_SEED ?? 1),
  numRuns: Number(process.env.PI_CREWS_RUNS ?? numRuns),
});

export const anyPath = fc
  .tuple(fc.constantFrom("", "", "b/", "b/c/", "d/", "e/f/"), fc.constantFrom("a", "b", "c", "c.txt", "x.log"))
  .map((parts) => parts.join(""));

/** All the same size, so that only the bytes and the times tell them apart. */
export const anyContent = fc.integer({ min: 1, max: 9 }).map((digit) => `${digit}\n`);

const isFile = (tree, path) => tree.has(path) && lstatSync(tree.at(path)).isFile();

/** Deletes any file or link that stands where `path` needs a folder. */
export function clearWayTo(tree, path) {
  const parent = dirname(path);
  if (parent === ".") return;
  clearWayTo(tree, parent);
  if (tree.has(parent) && !lstatSync(tree.at(parent)).isDirectory()) tree.write({ [parent]: null });
  mkdirSync(tree.at(parent), { recursive: true });
}

/** An edit is `[name, path, ...values]`, which reads well in a failure. */
export const FILE_EDITS = {
  write: (tree, path, content) => tree.write({ [path]: content }),
  writeProgram: (tree, path, content) => tree.write({ [path]: executable(content) }),
  link: (tree, path, content) => tree.write({ [path]: link(content < "5" ? "b" : "nowhere") }),
  delete: (tree, path) => tree.write({ [path]: null }),
  makeFolder: (tree, path) => tree.has(path) || mkdirSync(tree.at(path)),
  flipMode: (tree, path) => isFile(tree, path) && chmodSync(tree.at(path), statSync(tree.at(path)).mode ^ 0o111),
  writeKeepingTimes(tree, path, content) {
    if (!isFile(tree, path)) return;
    const { atimeMs, mtimeMs } = statSync(tree.at(path));
    tree.write({ [path]: content });
    utimesSync(tree.at(path), atimeMs / 1000, mtimeMs / 1000);
  },
  moveToTop(tree, path) {
    if (tree.has(path)) renameSync(tree.write({ moved: null }).at(path), tree.at("moved"));
  },
};

export const anyEditOf = (edits) => fc.tuple(fc.constantFrom(...Object.keys(edits)), anyPath, anyContent);

export function applyEdit(edits, tree, [name, path, content]) {
  clearWayTo(tree, path);
  return edits[name](tree, path, content);
}
