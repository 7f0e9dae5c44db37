import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { runGit } from "./run.ts";

/** Each setting's last value. Git lowers the case of the first and last part of a key. */
export type Config = ReadonlyMap<string, string>;

export async function readConfig(folder: string): Promise<Config> {
  const { stdout } = await runGit({ top: folder }, ["config", "-z", "--list"]);
  const settings = stdout.toString().split("\0").slice(0, -1);
  return new Map(
    settings.map((setting) => {
      const split = setting.indexOf("\n");
      return split < 0 ? [setting, "true"] : [setting.slice(0, split), setting.slice(split + 1)];
    }),
  );
}

/** Any value but git's spellings of false counts as on, such as `input` for `core.autocrlf`. */
export function isOn(config: Config, key: string, whenUnset = false): boolean {
  const value = config.get(key);
  return value === undefined ? whenUnset : !/^(false|no|off|0|)$/i.test(value);
}

/** The user's own ignore and attributes files, which apply to every repository. */
export function userRuleFiles(config: Config, top: string): string[] {
  const folder = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");
  return [
    config.get("core.excludesfile") ?? join(folder, "ignore"),
    config.get("core.attributesfile") ?? join(folder, "attributes"),
  ].map((file) => resolve(top, file.replace(/^~(?=\/)/, homedir())));
}

/** A filter that fails is otherwise passed over: git would store plain text, or write cipher text, and exit 0. */
export function requireFilters(config: Config, direction: "clean" | "smudge"): Record<string, string> {
  const command = new RegExp(`^(filter\\..+)\\.(${direction}|process)$`, "s");
  const filters = [...config].flatMap(([key, value]) => (value && command.exec(key)?.[1]) || []);
  return Object.fromEntries(filters.map((filter) => [`${filter}.required`, "true"]));
}
