// `/crew` and its subcommands: reading the words, and completing them.
import { parseArgs } from "node:util";
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { ChildView, Confirm, StepView } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import { crewReport, sparesLines, toldText } from "../../text/crew-report.ts";
import { quoted } from "../../text/cut.ts";
import { rewoundText, stepsText } from "../../text/steps.ts";
import { removeForUser } from "./remove.ts";
import { applyForUser, branchForUser, readDiff, refreshForUser, undoForUser } from "./results.ts";
import { objectStore, otherAddresses, otherSessionsReport } from "./stored.ts";

type Invocation = {
  crew: Crew;
  ctx: ExtensionCommandContext;
  /** A child of this session, or `<session id>/<name>`. */
  name?: string;
  /** The word after the name. */
  second?: string;
  /** All of them, and the paths after `--`, for a subcommand that takes several. */
  names: string[];
  paths?: string[];
  flags: Record<string, boolean>;
  /** What follows the name and the flags, exactly as typed. Empty unless the subcommand takes text. */
  text: string;
  /** Opens the diff screen, and gives the paths that the user chose to apply. Absent outside the TUI. */
  showDiff?: (diff: { title: string; text: string }) => Promise<string[] | undefined>;
  /** Opens the list of a worker's steps. Absent outside the TUI. */
  showSteps?: (list: { crew: Crew; name: string; steps: StepView[] }) => Promise<void>;
  /** Absent where nobody can be asked. */
  confirm?: Confirm;
};

/** Returns the answer for the user, if there is one. */
type Subcommand = (invocation: Invocation) => Promise<string | undefined>;

type SubcommandSpec = {
  run: Subcommand;
  does: string;
  name: "[name]" | "<name>" | "<name>...";
  /** What an optional word after the name stands for. */
  second?: string;
  /** The children that Tab offers. */
  offers(child: ChildView): unknown;
  flags?: Record<string, string>;
  takesOtherSessions?: boolean;
  takesText?: boolean;
};

const cancelCommand: Subcommand = async ({ crew, name }) => {
  const wasUnfinished = crew.children().some((child) => child.name === name && child.activity.state !== "ended");
  const cancelled = name ? [await crew.cancel(name, "user")] : await crew.cancelAll("user");
  if (name && !wasUnfinished) return `${name} had already ended.`;
  return (
    cancelled
      .map((child) => `${child.name}: ${child.status}${child.checkStopped ? ", and its check was stopped" : ""}`)
      .join("\n") || "No child is running."
  );
};

const diffCommand: Subcommand = async ({ crew, name = "", showDiff }) => {
  const diff = await readDiff(crew, name);
  if (!showDiff) return `${diff.title}\n${diff.text.replace(/\n$/, "")}`;
  const paths = await showDiff(diff);
  return paths && (await applyForUser(crew, name, { paths })).text;
};

const rewindCommand: Subcommand = async ({ crew, name = "", second, showSteps }) => {
  if (second !== undefined) return rewoundText(await crew.rewind(name, second));
  const steps = await crew.steps(name);
  if (!showSteps || steps.length === 0) return stepsText(name, steps);
  await showSteps({ crew, name, steps });
  return undefined;
};

const SUBCOMMANDS: Record<string, SubcommandSpec> = {
  cancel: {
    run: cancelCommand,
    does: "Stop one child, or all",
    name: "[name]",
    offers: (child) => child.activity.state !== "ended",
  },
  tell: {
    run: async ({ crew, name = "", flags, text }) => toldText(crew.tell(name, text, flags.now), text),
    does: "Send a child your own words",
    name: "<name>",
    offers: () => true,
    flags: { "--now": "First stop the step that it is in" },
    takesText: true,
  },
  diff: {
    run: diffCommand,
    does: "Show the changes of a child's latest result, or its work so far",
    name: "<name>",
    offers: (child) => child.work ?? child.worktreePath,
    takesOtherSessions: true,
  },
  apply: {
    run: async ({ crew, names, paths, flags: { here, verify } }) =>
      (await applyForUser(crew, names, { here, verify, paths })).text,
    does: "Bring the latest results into the checkout, all or none",
    name: "<name>...",
    offers: (child) => child.work === "unapplied",
    flags: {
      "--verify": "First run their checks on the merged files",
      "--here": "Even on another branch, or during a rebase or merge",
      "--": "Only the files and folders that follow",
    },
    takesOtherSessions: true,
  },
  branch: {
    run: async ({ crew, name = "", second }) => (await branchForUser(crew, name, second)).text,
    does: "Commit a result on HEAD as a new branch",
    name: "<name>",
    second: "[branch]",
    offers: (child) => child.work && child.work !== "empty",
    takesOtherSessions: true,
  },
  undo: {
    run: async ({ crew, name = "" }) => (await undoForUser(crew, name)).text,
    does: "Take a child's last apply back out",
    name: "<name>",
    offers: (child) => child.work === "applied",
    takesOtherSessions: true,
  },
  refresh: {
    run: async ({ crew, name = "" }) => (await refreshForUser(crew, name)).text,
    does: "Move a worker onto the checkout, if nothing conflicts",
    name: "<name>",
    offers: (child) => child.work && child.worktreePath && child.activity.state === "ended",
  },
  rewind: {
    run: rewindCommand,
    does: "List a worker's steps, or go back to just after one",
    name: "<name>",
    second: "[step]",
    offers: (child) => child.worktreePath,
  },
  remove: {
    run: ({ crew, name, flags, confirm }) => removeForUser(crew, name, flags, confirm),
    does: "Remove one worktree, or all, if nothing would be lost",
    name: "[name]",
    offers: (child) => child.work ?? child.worktreePath,
    flags: {
      "--salvage": "First save whatever would be lost",
      "--leftovers": "Delete the ignored files that an earlier removal set aside",
      "--others": "Remove closed sessions' worktrees whose work is applied or empty",
    },
    takesOtherSessions: true,
  },
};

const entryOf = (word: string): SubcommandSpec | undefined =>
  Object.hasOwn(SUBCOMMANDS, word) ? SUBCOMMANDS[word] : undefined;

function usage(problem: string): string {
  const row = (words: string, does: string) => `${words.padEnd(30)}${does}`;
  const rows = Object.entries(SUBCOMMANDS).flatMap(([word, { name, second = "", does, flags = {}, takesText }]) => [
    row(`/crew ${word} ${name} ${takesText ? "<text>" : second}`, does),
    ...Object.entries(flags).map(([flag, effect]) => row(`  ${flag}`, effect)),
  ]);
  return [`${problem}Usage:`, row("/crew", "Show the crew"), ...rows].join("\n");
}

export async function runCrewCommand(
  crew: Crew,
  line: string,
  ctx: ExtensionCommandContext,
  screens: Pick<Invocation, "showDiff" | "showSteps" | "confirm"> = {},
): Promise<string | undefined> {
  const [word, ...words] = line.split(/\s+/).filter(Boolean);
  if (word === undefined) return report(crew);
  const entry = entryOf(word.toLowerCase());
  if (!entry) return usage(word === "help" ? "" : `There is no subcommand ${quoted(word)}. `);

  const { rest, text = "", paths } = splitLine(line, words, entry);
  if (paths?.length === 0) return usage(`/crew ${word} needs a path after --. `);
  // Strict parsing would refuse an unknown option in Node's words, which speak of `--` and not of this command.
  const { values, positionals: names, tokens } = parseArgs({ args: rest, strict: false, tokens: true });
  const unknown = tokens.find((token) => token.kind === "option" && !entry.flags?.[rest[token.index]]);
  if (unknown) return usage(`/crew ${word} has no option ${quoted(rest[unknown.index])}. `);
  if (names.length > (entry.second ? 2 : 1) && entry.name !== "<name>...")
    return usage(`/crew ${word} takes one name${entry.second ? ` and ${entry.second}` : ""}. `);
  if (names.length === 0 && entry.name !== "[name]") return usage(`/crew ${word} needs a name. `);
  if (entry.takesText && !text) return usage(`/crew ${word} needs the text to send. `);
  const [name, second] = names;
  const flags = values as Invocation["flags"];
  return entry.run({ crew, ctx, name, second, names, paths, flags, text, ...screens });
}

/** Parts a subcommand's names and flags from the text or the paths that follow them. */
function splitLine(
  line: string,
  words: string[],
  entry: SubcommandSpec,
): { rest: string[]; text?: string; paths?: string[] } {
  if (entry.takesText) return splitOffText(line, entry);
  if (!entry.flags?.["--"] || !words.includes("--")) return { rest: words };
  // Paths are split at spaces outside quotes, as a shell does.
  const written = line.replace(/^.*?\s--(\s|$)/s, "").match(/(?:"[^"]*"|'[^']*'|\\.|\S)+/g) ?? [];
  const paths = written.map((word) => word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3"));
  return { rest: words.slice(0, words.indexOf("--")), paths };
}

/** Splits a line after its name and flags. The text begins with the next word, even one that looks like a flag. */
function splitOffText(line: string, { flags = {} }: SubcommandSpec): { rest: string[]; text: string } {
  const rest: string[] = [];
  for (const { 0: word, index } of line.matchAll(/\S+/g).drop(1)) {
    const isNamed = rest.some((item) => !item.startsWith("-"));
    if (isNamed && !Object.hasOwn(flags, word)) return { rest, text: line.slice(index) };
    rest.push(word);
  }
  return { rest, text: "" };
}

async function report(crew: Crew): Promise<string> {
  const [store, others] = await Promise.all([objectStore(crew), otherSessionsReport(crew), crew.refreshForecasts()]);
  return crewReport(crew.children(), crew.totalCost, store, [...sparesLines(crew.repository.spares), ...others]);
}

/** Gives the choices for Tab. Pi replaces all that follows `/crew `, so each value repeats the words before it. */
export async function completeCrewCommand(crew: Crew, typed: string): Promise<AutocompleteItem[]> {
  const words = typed.trimStart().split(/\s+/);
  const partial = words.pop() ?? "";
  const choices = await choicesAfter(crew, words, partial);
  // With a list open, Enter would turn a finished `worker` into `worker-2`.
  if (choices.some(([choice]) => choice === partial)) return [];
  return choices
    .filter(([choice]) => choice.startsWith(partial))
    .map(([label, description]) => ({ value: [...words, label].join(" "), label, description }));
}

async function choicesAfter(crew: Crew, [word, ...rest]: string[], partial: string): Promise<[string, string][]> {
  if (word === undefined) return Object.entries(SUBCOMMANDS).map(([choice, { does }]) => [choice, does]);
  const entry = entryOf(word);
  if (!entry) return [];
  if (rest.includes("--")) return [];
  const several = entry.name === "<name>...";
  const given = (flag: string) => (several ? rest.includes(flag) : rest.some((item) => item.startsWith("-")));
  const flags = Object.entries(entry.flags ?? {}).filter(([flag]) => flag !== "--" && !given(flag));
  // With a list open over the user's text, Enter would put the choice into it.
  const isInText = entry.takesText && (rest.length > 1 || !partial.startsWith("--"));
  if (!several && rest.some((item) => !item.startsWith("-"))) return isInText ? [] : flags;
  const children = crew.children().filter((child) => entry.offers(child) && !rest.includes(child.name));
  const others = entry.takesOtherSessions ? await otherAddresses(crew) : [];
  return [
    ...children.map(({ name, agent }): [string, string] => [name, agent]),
    ...flags,
    ...others.map((address): [string, string] => [address, "another session"]),
  ];
}
