// Turns the differences of a run into what its result says, and saves the old bytes that taking them back needs.
import { hash } from "node:crypto";
import { basename, join } from "node:path";
import type { SharedChange } from "../../outcomes.ts";
import { makePrivateFolder, writeWhole } from "../../system/files.ts";
import type { Difference } from "./difference.ts";
import { hookOf, valuesOf, writeHook } from "./harmful.ts";

type Surroundings = {
  /** Takes the saved bytes. */
  folder: string;
  /** The refs whose history has a base of the child that holds uncommitted work. */
  holdSnapshots: Set<string>;
  /** The branch that the child's worktree is on. */
  checkedOut?: string;
};

/** A setting can hold a password or a token, which must not reach a model or a session's file. */
const SECRET_KEY = /pass|token|secret|key$|header|credential|auth/i;
const PLAIN_VALUE = /^(?!.*:\/\/.*[@?])[ -~]{0,200}$/;

const savedPath = (folder: string, name: string, value: string): string =>
  join(folder, `${basename(name).replace(/\W/g, "-").slice(0, 64)}-${hash("sha1", value).slice(0, 12)}`);

export async function describe(
  { folder, holdSnapshots, checkedOut }: Surroundings,
  { kind, name, before, after, renamedFrom, byChild = false }: Difference,
  state: SharedChange["state"],
): Promise<SharedChange> {
  const how = before === undefined ? "added" : after === undefined ? "deleted" : "changed";
  const common = { name, how, byChild, state } as const;
  if (kind === "stash") return { ...common, kind, message: before ?? after ?? "" };
  if (kind === "shallow") return { ...common, kind };
  if (kind === "setting") {
    const save = async (value: string) => {
      if (!SECRET_KEY.test(name) && PLAIN_VALUE.test(value)) return value;
      await writeWhole(savedPath(folder, name, value), value);
      return { file: savedPath(folder, name, value) };
    };
    return { ...common, kind, before: await Promise.all(valuesOf(before).map(save)) };
  }
  if (kind === "hook") {
    if (before === undefined) return { ...common, kind };
    await makePrivateFolder(folder);
    const copy = savedPath(folder, name, before);
    return (await writeHook(copy, hookOf(before))) ? { ...common, kind, copy } : { ...common, kind, state: "lost" };
  }
  const holdsUncommitted = state === "stands" && holdSnapshots.has(name);
  return {
    ...common,
    kind,
    before,
    after,
    holdsUncommitted,
    checkedOut: name === checkedOut,
    ...(renamedFrom && { renamedFrom }),
  };
}
