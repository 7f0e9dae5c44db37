// Judges apply, undo and refresh by the files alone, with no help from the engine.
//
// Files are made of `key=token` lines between lines that never change, so two edits overlap only in the same key. A
// folder is read as a map from "path:key" to its token. "path:file" holds all other lines, and so says that the file exists.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const pathOf = (line) => line.split(":")[0];
/** The clean filter strips these lines, so git never sees them. */
const isHidden = (line) => line.endsWith(":out");
const held = (line, token) => `${line}=${token}`;

function addText(lines, path, text) {
  const [, key = "file", token = text] = /^(\w+)=(.*)$/.exec(text) ?? [];
  const line = `${path}:${key}`;
  lines.set(line, lines.has(line) ? `${lines.get(line)}|${token}` : token);
}

export function linesOnDisk(tree) {
  const lines = new Map();
  for (const path of readdirSync(tree.path).filter((name) => name !== ".git")) {
    const content = readFileSync(join(tree.path, path), "utf8");
    for (const text of content.replace(/\n$/, "").split("\n")) addText(lines, path, text);
  }
  return lines;
}

export function linesInHead(tree) {
  const lines = new Map();
  for (const [, path, text] of tree.git("grep", "", "HEAD").matchAll(/^HEAD:([^:]+):(.*)$/gm))
    addText(lines, path, text);
  return lines;
}

export function changes(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((line) => ({ line, from: before.get(line), to: after.get(line) }))
    .filter(({ from, to }) => from !== to);
}

const describe = ({ line, from = "nothing", to = "nothing" }) =>
  `${line} from ${from.slice(0, 30)} to ${to.slice(0, 30)}`;

/** What one child did, as seen in its worktree, and what follows from that for the checkout. */
export class ChildOracle {
  /** Over its whole life: what it put in each line, what it replaced there, and what its applies wrote. */
  #wrote = new Set();
  #replaced = new Set();
  #applied = [];
  /** The newest apply, until something makes it unclear what the next undo takes back. */
  #undoable;

  /** The checkout when the child began or was last refreshed. The fields below start anew with it. */
  #base;
  /** The changes that the checkout must get, as line → token. */
  #due;
  #edited;
  /** The lines that it edited on top of something other than the base. */
  #contested;
  /** The lines in which its change reached the checkout, and was then edited or put back by hand. */
  #rejected;
  #visited;

  constructor(checkout) {
    this.#startFrom(checkout);
  }

  #startFrom(checkout) {
    this.#base = checkout;
    this.#due = new Map();
    this.#edited = new Set();
    this.#contested = new Set();
    this.#rejected = new Set();
    this.#visited = [];
  }

  #note({ line, from, to }) {
    if (from !== this.#base.get(line) && !this.#wrote.has(held(line, from))) this.#contested.add(line);
    this.#edited.add(line);
    this.#replaced.add(held(line, from));
    this.#wrote.add(held(line, to));
  }

  /** The child changed its files on purpose: by an edit or a merge. */
  edited(before, after) {
    for (const change of changes(before, after)) {
      this.#note(change);
      const isLostOutput = isHidden(change.line) && change.to === undefined;
      if (change.to === this.#base.get(change.line) || isLostOutput) this.#due.delete(change.line);
      else this.#due.set(change.line, change.to);
    }
  }

  /** The child gave up uncommitted changes, as in a stash. Its result may take those lines back, and need not. */
  discarded(before, after) {
    for (const change of changes(before, after)) {
      this.#note(change);
      this.#due.delete(change.line);
    }
  }

  /** The child went to the commit `head`. Only what its files have beyond that commit is its doing. */
  moved(head, after) {
    this.#visited.push(head);
    for (const change of changes(head, after)) if (change.to !== this.#base.get(change.line)) this.#note(change);
    for (const [line, token] of this.#due) {
      if (after.get(line) !== token || head.get(line) === token) this.#due.delete(line);
    }
  }

  /** Someone else changed the checkout. `isExplained` is for a stash, a switch or an undo, which reject nothing. */
  checkoutChanged(before, after, isExplained) {
    if (isExplained) return;
    for (const { line, from } of changes(before, after))
      if (this.#wrote.has(held(line, from))) this.#rejected.add(line);
  }

  /** Whether the child alone has changed this line since the base. */
  #isUndisputed(line, checkout) {
    const base = this.#base.get(line);
    if (this.#contested.has(line) || this.#rejected.has(line)) return false;
    if (!isHidden(line) && this.#visited.some((head) => head.get(line) !== base)) return false;
    const applied = this.#applied.findLast((change) => change.line === line);
    const expected = [base, applied ? applied.to : base, this.#due.has(line) ? this.#due.get(line) : base];
    return expected.includes(checkout.get(line));
  }

  #overlaps(line, checkout) {
    const file = `${pathOf(line)}:file`;
    if (!this.#edited.has(file)) return ![line, file].every((key) => this.#isUndisputed(key, checkout));
    // To add or delete a file is to edit all of its lines, also those that the child could not see.
    const lines = [file, ...this.#base.keys(), ...checkout.keys()].filter((key) => pathOf(key) === pathOf(line));
    return lines.some((key) => isHidden(key) || !this.#isUndisputed(key, checkout));
  }

  overlapsWith(checkout) {
    return [...this.#edited].some((line) => this.#overlaps(line, checkout));
  }

  /** After "applied" or "nothing to apply". `isNamed(path)` says whether the answer named it as not written. */
  judgeApply(before, after, isNamed) {
    const written = changes(before, after);
    for (const change of written) {
      const { line, from, to } = change;
      const wasSeen = from === undefined || this.#replaced.has(held(line, from)) || this.#wrote.has(held(line, from));
      assert(wasSeen, `The apply overwrote a line that the child never edited: ${describe(change)}`);
      const isTakenBack = this.#wrote.has(held(line, from)) && to === this.#base.get(line);
      assert(
        this.#wrote.has(held(line, to)) || isTakenBack,
        `The apply wrote what the child did not: ${describe(change)}`,
      );
    }
    const missing = [...this.#due].filter(([line, token]) => after.get(line) !== token);
    for (const [line, token] of missing) {
      const change = describe({ line, from: this.#base.get(line), to: token });
      assert(isNamed(pathOf(line)), `A change is neither in the checkout nor named as not written: ${change}`);
      const hasReason =
        isHidden(line) || [...this.#edited].some((key) => pathOf(key) === pathOf(line) && this.#overlaps(key, before));
      assert(hasReason, `A change that nobody rejected or edited was not written: ${change}`);
    }
    const again = written.filter(({ line, to }) => this.#applied.some((old) => old.line === line && old.to === to));
    this.#applied.push(...written);
    this.#undoable = written.length > 0 ? written : undefined;
    return { named: missing.length, writtenAgain: again.length };
  }

  /** Whether all that the newest apply wrote is still there, so that an undo has no reason to refuse. */
  isUndoable(checkout) {
    return this.#undoable?.every(({ line, to }) => checkout.get(line) === to) ?? false;
  }

  judgeUndo(before, after) {
    for (const change of changes(before, after)) {
      const own = this.#applied.filter(({ line }) => line === change.line);
      const isReversal = own.some(({ to }) => to === change.from) && own.some(({ from }) => from === change.to);
      assert(isReversal, `The undo changed what no apply of this child wrote: ${describe(change)}`);
    }
    for (const change of this.isUndoable(before) ? this.#undoable : []) {
      assert(after.get(change.line) === change.from, `The undo did not take back ${describe(change)}`);
    }
    this.#undoable = undefined;
  }

  /** `files` is the refreshed worktree, with each conflict settled for the child's side. */
  judgeRefresh(checkout, files, isNamed) {
    for (const [line, token] of this.#due) {
      const isKept = files.get(line) === token || this.#rejected.has(line) || isNamed(pathOf(line));
      const wasApplied = this.#applied.some((change) => change.line === line && change.to === token);
      const isEditedSince = wasApplied && checkout.get(line) !== this.#base.get(line);
      assert(
        isKept || isEditedSince,
        `The refresh dropped, unsaid, ${describe({ line, from: this.#base.get(line), to: token })}`,
      );
    }
    // A worktree may have stale hidden lines, or none. They are no work, and no apply may write them.
    const own = changes(checkout, files).filter(
      ({ line, to }) => !isHidden(line) || (to && to === this.#due.get(line)),
    );
    for (const change of own) {
      const path = pathOf(change.line);
      // To keep an edit of a file that the checkout lacks, the whole file must stay.
      const isNeeded = !checkout.has(`${path}:file`) && [...this.#due.keys()].some((line) => pathOf(line) === path);
      const isOwn = this.#wrote.has(held(change.line, change.to)) || isNeeded || isNamed(path);
      assert(isOwn, `The refresh left a change that the child did not make: ${describe(change)}`);
    }
    this.#startFrom(checkout);
    this.edited(new Map(own.map(({ line, from }) => [line, from])), new Map(own.map(({ line, to }) => [line, to])));
  }
}
