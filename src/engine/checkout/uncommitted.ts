// Finds the user's uncommitted work in a tree that is meant for a branch. A merge leaves that work out where it lay, but
// not where a child copied or moved it to.
import { diffTree, diffTrees, parseRawDiff, type Treeish } from "../git/diff.ts";
import { bytesOf, type GitPath } from "../git/git-path.ts";
import type { Change } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { asLines, NO_INDEX, runGit } from "../git/run.ts";
import { allOrThrow, forEachYielding } from "../system/async.ts";

/** A changed file, with the lines that it gains. A binary one has none. */
type Addition = Change & { lines: string[]; isBinary: boolean };

/** Git searches for each line on its own, and one that it does not find settles a file. */
const LINES_PER_SEARCH = 200;

/** Each line, with one character for each byte. */
function* linesOf(output: Buffer): Generator<string> {
  for (let at = 0, end = output.indexOf(10); end >= 0; at = end + 1, end = output.indexOf(10, at))
    yield output.toString("latin1", at, end);
}

/** Lines are trimmed, and those without a letter or a digit are left out, since they are nobody's work. */
async function additions(repo: Repo, from: Treeish, to: Treeish): Promise<Addition[]> {
  if (from === to) return [];
  const { stdout } = await diffTree(repo, from, to, ["--raw", "-z", "--patch", "-U0"]);
  // An empty field parts the list of files from their patches.
  const listEnd = stdout.indexOf("\0\0") + 1;
  const changes = parseRawDiff(stdout.subarray(0, listEnd));
  const files = changes.map((change): Addition => ({ ...change, lines: [], isBinary: false }));
  let [header, index, inHunks] = ["", -1, false];
  await forEachYielding(linesOf(stdout.subarray(listEnd + 1)), (line) => {
    if (line.startsWith("diff --git ")) {
      // A file that becomes a link has two patches with one header.
      if (line !== header) index++;
      [header, inHunks] = [line, false];
    } else if (line.startsWith("@@")) inHunks = true;
    else if (line.startsWith("Binary files ")) files[index].isBinary = true;
    else if (inHunks && line[0] === "+" && /[\w\x80-\xff]/.test(line)) files[index].lines.push(line.slice(1).trim());
  });
  return files;
}

/** The work that the user had not committed when a child began, less all that `head` holds. */
export class UncommittedWork {
  readonly #repo: Repo;
  readonly #head: Treeish;
  readonly #lines: Set<string>;
  readonly #binaries: Set<string | undefined>;
  /** Whether `head` lacks a line, for those that were searched for. */
  readonly #lacks = new Map<string, boolean>();
  readonly paths: Set<GitPath>;

  /** The work is what changed from `committed` to `snapshot`. */
  static async read(repo: Repo, committed: Treeish, snapshot: Treeish, head: Treeish): Promise<UncommittedWork> {
    const [files, stillOpen] = await allOrThrow([
      additions(repo, committed, snapshot),
      head === committed ? undefined : diffTrees(repo, head, snapshot),
    ]);
    const paths = stillOpen && new Set(stillOpen.map(({ path }) => path));
    return new UncommittedWork(
      repo,
      head,
      files.filter(({ path }) => paths?.has(path) ?? true),
    );
  }

  private constructor(repo: Repo, head: Treeish, files: Addition[]) {
    this.#repo = repo;
    this.#head = head;
    this.#lines = new Set(files.flatMap(({ lines }) => lines));
    this.#binaries = new Set(files.flatMap(({ isBinary, after }) => (isBinary && after ? after.id : [])));
    this.paths = new Set(files.map(({ path }) => path));
  }

  /** The files of `tree` that hold some of it, each with one such line unless it is binary. */
  async foundIn(tree: Treeish): Promise<Map<GitPath, string | undefined>> {
    const found = new Map<GitPath, string | undefined>();
    if (this.#lines.size + this.#binaries.size === 0) return found;
    let open = await additions(this.#repo, this.#head, tree);
    for (const { path, after } of open) if (this.#binaries.has(after?.id)) found.set(path, undefined);
    while (open.length > 0) {
      for (const file of open) {
        file.lines = file.lines.filter((line) => this.#lines.has(line) && this.#lacks.get(line) !== false);
        const line = file.lines.find((line) => this.#lacks.get(line));
        if (line) found.set(file.path, line);
      }
      open = open.filter(({ path, lines }) => lines.length > 0 && !found.has(path));
      await this.#search([...new Set(open.flatMap(({ lines }) => lines))].slice(0, LINES_PER_SEARCH));
    }
    return found;
  }

  async #search(lines: string[]): Promise<void> {
    if (lines.length === 0) return;
    const plain = ["--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "-h", "-I"];
    const { stdout } = await runGit(this.#repo, ["grep", ...plain, "-F", "-f", "-", this.#head, "--"], {
      input: bytesOf(asLines(lines)),
      index: NO_INDEX,
      env: { LC_ALL: "C" },
      expectedExits: [0, 1],
    });
    const lacking = new Set(lines);
    await forEachYielding(linesOf(stdout), (line) => lacking.delete(line.trim()));
    for (const line of lines) this.#lacks.set(line, lacking.has(line));
  }
}
