// What a child may do in one step, for the tests of checkpoints and rewinds.
import fc from "fast-check";
import { aRepo } from "./repos.js";

/** A checkout with uncommitted work, a second branch, and files whose bytes git does not give back. */
export function aProjectToStepIn(t) {
  const files = { ".gitattributes": "*.txt text\n", ".gitignore": "*.log\n", "a.txt": "a\n", b: "b\n", "d/c": "c\n" };
  const repo = aRepo(t, files);
  repo.git("switch", "--quiet", "--create", "side");
  repo.commit({ b: "side\n" });
  repo.git("switch", "--quiet", "main");
  repo.commit({ b: "main\n" });
  return repo.write({ "d/c": "the user's edit\n" });
}

/** Each is a shell command in which `$n` is a word never used before. It may fail. */
const COMMANDS = [
  "echo $n >> b",
  "printf 'crlf %s\\r\\n' $n > a.txt",
  "printf 'a\\r\\n' > a.txt",
  "printf '\\0%s' $n > $n.bin",
  "mkdir -p e/f && echo $n > e/f/$n",
  "rm -rf d && echo $n > d",
  "rm -f b && ln -s a.txt b",
  "chmod +x b",
  "echo $n > staged && git add staged && echo later >> staged",
  "echo $n > $n && git add --intent-to-add $n",
  "git rm -q --cached b",
  "echo $n >> b && git add -A && git commit -qm $n",
  "git add -A && git commit -q --amend -m $n",
  "git switch -qc $n",
  "git reset -q --soft HEAD~1",
  "git checkout -qf --detach side",
  "git add -A && git commit -qm $n; git merge -q side",
  "echo '*.bin' >> .gitignore && echo $n > $n.bin",
];

export const aCommand = fc.constantFrom(...COMMANDS);

/** The files that are not ignored, byte for byte, the index and `HEAD`. */
export function stateOf(tree) {
  const ignored = tree.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0");
  return {
    files: Object.entries(tree.files()).filter(([path]) => !ignored.includes(path)),
    index: [tree.git("ls-files", "--stage"), tree.git("diff-index", "--cached", "--ita-invisible-in-index", "HEAD")],
    head: tree.git("rev-parse", "HEAD"),
  };
}
