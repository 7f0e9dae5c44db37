// The command's grammar and its help. This loads none of the engine, so that help and a wrong call answer at once.
import { parseArgs } from "node:util";
import { quoted } from "../text/cut.ts";

const FLAGS = {
  "dry-run": "Say what would change, and write nothing",
  here: "Apply on another branch than the worktree began on, or during a git operation",
  salvage: "Save under refs/pi-crews-salvage/ whatever would be lost, then remove",
  leftovers: "Delete the ignored files that an earlier removal set aside",
  json: "Answer in JSON",
  help: "Show this help",
  version: "Show the version",
};

type Flag = keyof typeof FLAGS;
/** `second` names an optional word after the name. */
type Grammar = { does: string; takesName: boolean | "several"; second?: string; flags: Flag[] };

const COMMANDS = {
  new: { does: "Make a worktree from the checkout as it is, and print its path", takesName: true, flags: [] },
  list: { does: "List the worktrees, results, leftovers and salvage of every session", takesName: false, flags: [] },
  diff: { does: "Show a worktree's changes", takesName: true, flags: [] },
  apply: {
    does: "Merge worktrees' changes into the checkout's files, all or none",
    takesName: "several",
    flags: ["dry-run", "here"],
  },
  branch: {
    does: "Commit a worktree's changes on HEAD as a new branch",
    takesName: true,
    second: "branch",
    flags: ["dry-run"],
  },
  undo: { does: "Take the last apply of a worktree back out", takesName: true, flags: [] },
  refresh: { does: "Move a worktree onto the checkout as it is now", takesName: true, flags: [] },
  remove: { does: "Remove a worktree, if that loses nothing", takesName: true, flags: ["salvage", "leftovers"] },
} satisfies Record<string, Grammar>;

export type CommandName = keyof typeof COMMANDS;
/** `name` is the first of `names`. `paths` are the words after `--`, for a command that takes several names. */
export type Call = {
  command: CommandName;
  name: string;
  second?: string;
  names: string[];
  paths?: string[];
  flags: Partial<Record<Flag, boolean>>;
};

/** What the arguments ask for. */
export type Request =
  | { kind: "call"; call: Call }
  | { kind: "help"; usage: string }
  | { kind: "version"; json: boolean }
  | { kind: "wrong"; problem: string; usage: string; json: boolean };

const isCommand = (word: string | undefined): word is CommandName => Object.hasOwn(COMMANDS, word ?? "");
const takesSeveral = (command: CommandName): boolean => COMMANDS[command].takesName === "several";
function synopsis(command: CommandName): string {
  const { takesName, second }: Grammar = COMMANDS[command];
  return command + (takesName ? " <name>" : "") + (takesSeveral(command) ? "..." : "") + (second ? ` [${second}]` : "");
}
const flagsOf = (command?: CommandName): Flag[] =>
  command ? [...COMMANDS[command].flags, "json", "help"] : ["json", "help", "version"];
const row = (term: string, meaning: string): string => `  ${term.padEnd(24)}${meaning}`;

export function usageOf(command?: CommandName): string {
  const flags = flagsOf(command).map((flag) => row(`--${flag}`, FLAGS[flag]));
  if (command)
    return [
      `Usage: pi-crews ${synopsis(command)} [options]${takesSeveral(command) ? " [-- <path>...]" : ""}`,
      "",
      `${COMMANDS[command].does}.`,
      "",
      ...flags,
    ].join("\n");
  return [
    "Usage: pi-crews <command> [options]",
    "",
    ...Object.keys(COMMANDS)
      .filter(isCommand)
      .map((each) => row(synopsis(each), COMMANDS[each].does)),
    "",
    ...flags,
    "",
    "Where worktrees share a name, give <session id>/<name>. pi-crews <command> --help lists a command's options.",
    "Exit status: 0 done; 1 a refusal, a conflict or a kept worktree; 2 a wrong call; 130 cancelled.",
  ].join("\n");
}

export function parseRequest(args: string[]): Request {
  // Strict parsing would word the problems, and its advice about `--` fits no name here.
  const { values, positionals, tokens } = parseArgs({
    args,
    options: { help: { type: "boolean", short: "h" } },
    strict: false,
    tokens: true,
  });
  const asksForHelp = positionals[0] === "help";
  const [word, ...names] = positionals.slice(Number(asksForHelp));
  const command = isCommand(word) ? word : undefined;
  const usage = usageOf(command);
  const json = values.json === true;
  const wrong = (problem: string): Request => ({ kind: "wrong", problem, usage, json });
  if (word !== undefined && !command) return wrong(`There is no command ${quoted(word)}.`);
  if (values.help || asksForHelp) return { kind: "help", usage };
  if (!command) return values.version === true ? { kind: "version", json } : wrong("Give a command.");

  for (const token of tokens.filter((each) => each.kind === "option")) {
    if (!flagsOf(command).includes(token.name as Flag))
      return wrong(`${command} has no option ${quoted(token.rawName)}.`);
    if (token.value !== undefined) return wrong(`${token.rawName} takes no value.`);
  }
  if (values.salvage && values.leftovers)
    return wrong("--leftovers would delete what --salvage sets aside. Give one of them at a time.");
  const flags = values as Call["flags"];
  if (takesSeveral(command)) {
    const paths = args.includes("--") ? args.slice(args.indexOf("--") + 1) : undefined;
    const given = names.slice(0, Math.max(0, names.length - (paths?.length ?? 0)));
    if (given.length === 0) return wrong(`${command} takes at least one name.`);
    if (paths?.length === 0) return wrong("Give a path after --.");
    return { kind: "call", call: { command, name: given[0], names: given, paths, flags } };
  }
  const { takesName, second }: Grammar = COMMANDS[command];
  if (names.length !== Number(takesName) && !(second && names.length === 2))
    return wrong(`${command} takes ${takesName ? "one" : "no"} name${second ? `, and at most one ${second}` : ""}.`);
  return { kind: "call", call: { command, name: names[0] ?? "", second: names[1], names: names.slice(0, 1), flags } };
}
