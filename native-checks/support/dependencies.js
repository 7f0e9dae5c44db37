// Copied dependency folders, for the property test of the removal.
import { applyEdit, clearWayTo, FILE_EDITS, START } from "../../test/support/edits.js";
import { WorkTree } from "../../test/support/repos.js";

const PACKAGES = ["node_modules/dep", "vendor/dep", ".venv/lib/python3/site-packages/dep"];
const NAMES = Object.keys(START);

/** Ignored files for a checkout. Each package has the names that random edits choose from, and bytes that none writes. */
export const DEPENDENCIES = {
  ".git/info/exclude": "/node_modules\n/vendor\n/.venv\n",
  "node_modules/.package-lock.json": "{}\n",
  ".venv/pyvenv.cfg": "home = /usr/bin\n",
  [`${PACKAGES[2]}-1.dist-info/RECORD`]: NAMES.map((name) => `dep/${name},,\n`).join(""),
  ...Object.fromEntries(PACKAGES.flatMap((folder) => NAMES.map((name) => [`${folder}/${name}`, "x\n"]))),
};

/** What a run of the tests leaves among the dependencies. */
export const CACHES = {
  "node_modules/.cache/tool/entry": "cached\n",
  [`${PACKAGES[2]}/__pycache__/a.pyc`]: "compiled\n",
};

// A link holds no content, so a removal does not keep one that lies among installed packages.
const { link: _link, ...edits } = FILE_EDITS;

/** Each file edit in each package, and the git commands that reach ignored files. */
export const DEPENDENCY_ACTS = {
  ...Object.fromEntries(
    PACKAGES.flatMap((folder) =>
      Object.keys(edits).map((name) => [
        `${name} in ${folder}`,
        (worker, path, content) => {
          clearWayTo(worker, `${folder}/${path}`);
          applyEdit(edits, new WorkTree(worker.at(folder)), [name, path, content]);
        },
      ]),
    ),
  ),
  addIgnored: (worker) => worker.tryGit("add", "--all", "--force"),
  cleanIgnored: (worker) => worker.tryGit("clean", "-d", "-X", "--force"),
};
