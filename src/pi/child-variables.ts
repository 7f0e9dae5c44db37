// The shell lines that turn a worktree child's inherited variables from the user's checkout to the worktree.
// They change a variable only where the shell has it, so a sandbox that hides Pi's environment is given none of it.

import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { basename, delimiter, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import type { WorktreePlace } from "../crew/child-port.ts";
import { shellWord } from "../text/lists.ts";
import { findUsersPythons, sharePythons, type UsersPython } from "./child-python.ts";
import { isInside } from "./write-guard.ts";

/** A variable's value, or an entry of its list, that names a path in the checkout, and that path in the worktree. */
type CheckoutPath = { variable: string; entry: string; copy: string };

/** What would lead a child's commands to the checkout. */
export type CheckoutPaths = { variables: CheckoutPath[]; pythons: UsersPython[] };

/** The variables that would point git at a repository or an index other than the one in its working folder. */
const REPOSITORY_VARIABLES = [
  "GIT_ALTERNATE_OBJECT_DIRECTORIES",
  "GIT_COMMON_DIR",
  "GIT_CONFIG",
  "GIT_DIR",
  "GIT_GRAFT_FILE",
  "GIT_IMPLICIT_WORK_TREE",
  "GIT_INDEX_FILE",
  "GIT_INTERNAL_SUPER_PREFIX",
  "GIT_NAMESPACE",
  "GIT_OBJECT_DIRECTORY",
  "GIT_PREFIX",
  "GIT_QUARANTINE_PATH",
  "GIT_SHALLOW_FILE",
  "GIT_WORK_TREE",
];

/** These name places of the user or the shell, not of the project, even where the checkout is the home folder. */
const USERS_OWN =
  /^(HOME|XDG_.*|TMPDIR|TE?MP|(OLD)?PWD|SHELL|ZDOTDIR|HISTFILE|GNUPGHOME|SSH_.*|(CARGO|RUSTUP)_HOME|GIT_CONFIG_.*|PI_.*|_)$/;
const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** A shell function: in the list named `$1`, it replaces the entry `$2` with `$3`, or drops it if there is no `$3`. */
const REPLACE_ENTRY = [
  `crews_replace() { eval "crews_list=:\\\${$1-}:"`,
  `case $crews_list in *:"$2":*) crews_list=\${crews_list%%:"$2":*}\${3:+:$3}:\${crews_list#*:"$2":}`,
  `crews_list=\${crews_list#:}`,
  `export "$1=\${crews_list%:}";; esac`,
  "}",
];

export async function findCheckoutPaths(worktree: WorktreePlace): Promise<CheckoutPaths> {
  const entries = Object.entries(process.env)
    .filter(([variable]) => SHELL_NAME.test(variable) && !USERS_OWN.test(variable))
    // The whole value counts too, as the checkout's path may hold the delimiter.
    .flatMap(([variable, value = ""]) =>
      [value, ...(value.includes(delimiter) ? value.split(delimiter) : [])].map((entry) => ({ variable, entry })),
    )
    .filter(({ entry }) => isAbsolute(entry));
  const copyOf = copyFinder(worktree);
  const found = entries.map(async ({ variable, entry }) => {
    const copy = await copyOf(resolve(entry));
    return copy ? { variable, entry, copy: entry.endsWith(sep) ? copy + sep : copy } : [];
  });
  return { pythons: await findUsersPythons(copyOf), variables: (await Promise.all(found)).flat() };
}

/** Links are followed only until a path has reached the checkout, since one inside it has a copy of its own. */
function copyFinder({ path: worktree, checkout }: WorktreePlace) {
  const known = new Map<string, Promise<string | undefined>>();
  const find = async (path: string): Promise<string | undefined> => {
    const folder = path === dirname(path) ? undefined : await copyOf(dirname(path));
    if (folder) return join(folder, basename(path));
    const real = await realpath(path).catch(() => path);
    return isInside(checkout, real) ? join(worktree, relative(checkout, real)) : undefined;
  };
  const copyOf = (path: string): Promise<string | undefined> => {
    const copy = known.get(path) ?? find(path);
    known.set(path, copy);
    return copy;
  };
  return copyOf;
}

/** The lines for one command. Which copies exist is looked up each time, since `setup` or the child may make one. */
export function leaveTheCheckout(worktree: WorktreePlace, { variables, pythons }: CheckoutPaths): string[] {
  const unlessInWorktree = (variable: string, lines: string): string =>
    `case \${${variable}-}/ in / | ${shellWord(worktree.path)}/*) ;; *) ${lines};; esac`;
  return [
    ...REPLACE_ENTRY,
    ...variables
      .filter(({ copy }) => existsSync(copy))
      .map(({ variable, entry, copy }) => `crews_replace ${variable} ${shellWord(entry)} ${shellWord(copy)}`),
    ...sharePythons(worktree, pythons),
    // Python and Cargo would run or overwrite the checkout's build, wherever that is kept.
    unlessInWorktree("VIRTUAL_ENV", `crews_replace PATH "$VIRTUAL_ENV/bin"; unset VIRTUAL_ENV`),
    unlessInWorktree("CARGO_TARGET_DIR", "unset CARGO_TARGET_DIR"),
    "unset -f crews_replace",
    `unset crews_list ${REPOSITORY_VARIABLES.join(" ")}`,
  ];
}
