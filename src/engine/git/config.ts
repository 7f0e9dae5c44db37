import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { runGit } from "./run.ts";

/** Each setting's last value. Git lowers the case of the first and last part of a key. */
export type Config = ReadonlyMap<string, string>;

/**
 * Reads all settings, and the files that they come from. Git names the repository's own from the top of the working
 * tree.
 */
export async function readConfig(folder: string): Promise<{ config: Config; files: string[] }> {
  const { stdout } = await runGit({ top: folder }, ["config", "-z", "--show-origin", "--list"]);
  const fields = stdout.toString().split("\0");
  const config = new Map<string, string>();
  const files = new Set<string>();
  for (let at = 0; at + 2 < fields.length; at += 2) {
    const origin = fields[at];
    if (origin.startsWith("file:")) files.add(origin.slice("file:".length));
    const [key, value] = parseSetting(fields[at + 1]);
    // Our own git runs with hooks turned off, which must not hide where the user keeps theirs.
    if (key !== "core.hookspath" || origin.startsWith("file:")) config.set(key, value);
  }
  return { config, files: [...files] };
}

function parseSetting(field: string): [key: string, value: string] {
  const [key, ...value] = field.split("\n");
  return [key, value.length > 0 ? value.join("\n") : "true"];
}

/** Every value in one file, in order, without those of the files that it includes. */
export async function readConfigFile(file: string): Promise<[key: string, value: string][]> {
  const { stdout } = await runGit({ top: "/" }, ["config", "--file", file, "-z", "--list"]);
  return stdout.toString().split("\0").slice(0, -1).map(parseSetting);
}

const NO_SUCH_KEY = 5;

/** Gives a key exactly these values in one file, and leaves the rest of the file as it is. */
export async function writeSetting(file: string, key: string, values: string[]): Promise<void> {
  const edits = values.map((value, n) => [n === 0 ? "--replace-all" : "--add", "--", key, value]);
  for (const edit of edits.length > 0 ? edits : [["--unset-all", "--", key]])
    await runGit({ top: "/" }, ["config", "--file", file, ...edit], { expectedExits: [0, NO_SUCH_KEY] });
}

export const userFolder = (): string => join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");

/** Any value but git's spellings of false counts as on, such as `input` for `core.autocrlf`. */
export function isOn(config: Config, key: string, whenUnset = false): boolean {
  const value = config.get(key);
  return value === undefined ? whenUnset : !/^(false|no|off|0|)$/i.test(value);
}

/** Whether git gives new objects permissions of its own, in place of those that the umask leaves. */
export const isShared = (config: Config): boolean =>
  isOn(config, "core.sharedrepository") && config.get("core.sharedrepository") !== "umask";

/** The user's own ignore and attributes files, which apply to every repository. */
export function userRuleFiles(config: Config, top: string): { ignore: string; attributes: string } {
  const file = (key: string, name: string): string =>
    resolve(top, (config.get(key) ?? join(userFolder(), name)).replace(/^~(?=\/)/, homedir()));
  return { ignore: file("core.excludesfile", "ignore"), attributes: file("core.attributesfile", "attributes") };
}

/**
 * Settings that make every filter required. Git otherwise passes over one that fails, stores plain text or writes
 * cipher text, and exits with 0.
 */
export function requireFilters(config: Config, direction: "clean" | "smudge"): Record<string, string> {
  const command = new RegExp(`^(filter\\..+)\\.(${direction}|process)$`, "s");
  const filters = [...config].flatMap(([key, value]) => (value && command.exec(key)?.[1]) || []);
  return Object.fromEntries(filters.map((filter) => [`${filter}.required`, "true"]));
}
