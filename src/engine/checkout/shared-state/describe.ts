// Turns the differences of a run into what its result says, and saves the old bytes that taking them back needs.
import { hash } from "node:crypto";
import { basename, join } from "node:path";
import { isAncestor } from "../../git/commits.ts";
import type { CommitId } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import type { SharedChange } from "../../outcomes.ts";
import { makePrivateFolder, writeWhole } from "../../system/files.ts";
import type { Difference } from "./difference.ts";
import { hookOf, valuesOf, writeHook } from "./harmful.ts";
import { inGitDir } from "./reader.ts";

/** `folder` takes the saved bytes. `snapshots` are the child's bases that hold uncommitted work. */
type Surroundings = { repo: Repo; folder: string; snapshots: CommitId[] };

/** A setting can hold a password or a token, which must not reach a model or a session's file. */
const SECRET_KEY = /pass|token|secret|key$|header|credential|auth/i;
const PLAIN_VALUE = /^(?!.*:\/\/.*[@?])[ -~]{0,200}$/;

const savedPath = (folder: string, name: string, value: string): string =>
  join(folder, `${basename(name).replace(/\W/g, "-").slice(0, 64)}-${hash("sha1", value).slice(0, 12)}`);

export async function describe(
  { repo, folder, snapshots }: Surroundings,
  { kind, name, before, after, byChild = false }: Difference,
  state: SharedChange["state"],
): Promise<SharedChange> {
  const how = before === undefined ? "added" : after === undefined ? "deleted" : "changed";
  const common = { name, how, byChild, state } as const;
  if (kind === "stash") return { ...common, kind, message: before ?? after ?? "" };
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
  for (const snapshot of after && state === "stands" ? snapshots : []) {
    if (await isAncestor(inGitDir(repo.commonDir), snapshot, after as CommitId))
      return { ...common, kind, before, after, holdsUncommitted: true };
  }
  return { ...common, kind, before, after };
}
