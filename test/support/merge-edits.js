// Random edits for property tests of merges: lines of a few files, moves, links, modes and binary files.
import * as fs from "node:fs";
import { dirname } from "node:path";
import fc from "fast-check";
import { numbered } from "./applying.js";
import { link } from "./repos.js";

const FILES = ["a", "b", "d/a", "d/b", "e/f/a"];
const PATHS = [...FILES, "c", "d", "d/c", "e", "e/f", "a/x", "g"];
const textOf = (name) => numbered().replace(/^(?=.)/gm, `${name} line `);
export const START = { ...Object.fromEntries(FILES.map((name) => [name, textOf(name)])), "i.bin": "\0start" };

const path = fc.constantFrom(...PATHS);
const file = fc.constantFrom(...FILES);
const edit = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constant("line"), file, fc.nat(19), fc.nat(1)) },
  { weight: 2, arbitrary: fc.tuple(fc.constant("move"), path, path) },
  fc.tuple(fc.constant("put"), path, fc.nat(1)),
  fc.tuple(fc.constant("link"), path, fc.constantFrom("nowhere", "i.bin")),
  fc.tuple(fc.constant("binary"), fc.constantFrom("i.bin", "j.bin"), fc.nat(1)),
  fc.tuple(fc.constant("mode"), file),
  fc.tuple(fc.constant("delete"), path),
);
export const edits = fc.array(edit, { minLength: 1, maxLength: 4 });

export function perform(tree, [kind, name, detail, variant]) {
  const statOf = (relative) =>
    ((dirname(relative) === "." || statOf(dirname(relative))?.isDirectory()) &&
      fs.lstatSync(tree.at(relative), { throwIfNoEntry: false })) ||
    undefined;
  const clearWayTo = (relative) => {
    for (let at = dirname(relative); at !== "."; at = dirname(at)) {
      if (statOf(at) && !statOf(at).isDirectory()) tree.write({ [at]: null });
    }
    return tree;
  };
  const stat = statOf(name);
  if (kind === "line" && stat?.isFile())
    tree.write({ [name]: tree.read(name).split("\n").toSpliced(detail, 1, `edit ${variant}`).join("\n") });
  if (kind === "put") clearWayTo(name).write({ [name]: textOf(`new ${detail} ${name}`) });
  if (kind === "link") clearWayTo(name).write({ [name]: link(detail) });
  if (kind === "binary") tree.write({ [name]: `\0${detail}` });
  if (kind === "mode" && stat?.isFile()) fs.chmodSync(tree.at(name), stat.mode ^ 0o111);
  if (kind === "delete" && stat) tree.write({ [name]: null });
  if (kind === "move" && stat) {
    fs.renameSync(tree.at(name), tree.at("moving"));
    clearWayTo(detail).write({ [detail]: null });
    fs.renameSync(tree.at("moving"), tree.at(detail));
  }
}
