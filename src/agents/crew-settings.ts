import { join } from "node:path";
import { LIMITS } from "../contract/limits.ts";
import { invalid, readMapping, readText, splitYaml } from "./config-file.ts";
import { type FieldRules, readFields, textRule, wholeNumberRule } from "./field-rules.ts";
import { entriesOf } from "./folders.ts";

/** The settings of `crews.yml`. `maxCost` is in dollars, for all children of a session. */
export type CrewSettings = { concurrency: number; maxCost?: number; worktreeRoot?: string; spares?: number };

/** More spares than children can work at once would never be used. */
export const sparesOf = ({ concurrency, spares = concurrency }: CrewSettings): number => Math.min(spares, concurrency);

const dollars = textRule("an amount in dollars above 0, such as 2.50", (text) => {
  const amount = /^\$? ?((\d+(\.\d*)?|\.\d+)(e-?\d)?)$/.exec(text)?.[1];
  return Number(amount) > 0 ? Number(amount) : undefined;
});

const RULES: FieldRules<CrewSettings> = {
  concurrency: { ...wholeNumberRule(LIMITS.maxConcurrency), typoEdits: 2 },
  spares: { ...wholeNumberRule(LIMITS.maxConcurrency, 0), typoEdits: 1 },
  maxCost: { ...dollars, typoEdits: 2 },
  // Neither `$HOME` nor `~name` is expanded, and a folder of that name is never what was meant.
  worktreeRoot: {
    ...textRule("a folder, such as ~/worktrees", (text) => (/^(\$|~[^/])|\p{Cc}/u.test(text) ? undefined : text)),
    typoEdits: 2,
  },
};

/** Reads `crews.yml`. A bad file throws, since the defaults would drop the user's cost limit. */
export function loadCrewSettings(agentDir: string): CrewSettings {
  const names = entriesOf(agentDir).filter((name) => /^crews\.ya?ml$/i.test(name));
  const [path, twin] = names.map((name) => join(agentDir, name));
  if (twin) throw invalid("twins", `${path} and ${twin} both hold the crew's settings. Keep one.`);
  const { concurrency, maxCost, worktreeRoot, spares } = path
    ? readFields(path, readMapping(path, splitYaml(readText(path))), RULES)
    : {};
  return {
    concurrency: concurrency ?? LIMITS.defaultConcurrency,
    maxCost: maxCost ?? undefined,
    ...(worktreeRoot && { worktreeRoot }),
    ...(typeof spares === "number" && { spares }),
  };
}
