import { EngineError, messageOf } from "../errors.ts";
import type { StoreChoice } from "../outcomes.ts";
import { withScratch } from "../system/files.ts";
import { isOn, isShared } from "./config.ts";
import { callLibgit2, libgit2Store } from "./libgit2-store.ts";
import type { ObjectStore } from "./object-store.ts";
import { plumbingStore } from "./plumbing-store.ts";
import type { Repo } from "./repo.ts";

/** What Node and the linker say of an addon that was built for another Node. */
const BUILT_FOR_ANOTHER_NODE = /NODE_MODULE_VERSION|did not self-register|symbol.*_ZNK?(2v8|4node)/;

const firstLine = (error: unknown): string => messageOf(error).split("\n")[0];

async function obstacleToLibgit2(repo: Repo | undefined): Promise<string | undefined> {
  if (process.versions.bun) return "nodegit does not load in a standalone binary";
  if (repo) {
    // libgit2 opens these two kinds without complaint, and then gets them wrong.
    const { config } = repo;
    if (isShared(config)) return "libgit2 ignores the permissions of a shared repository";
    if (config.keys().some((key) => /^remote\..*\.promisor$/.test(key) && isOn(config, key))) {
      return "libgit2 cannot fetch what a partial clone lacks";
    }
  }
  try {
    await callLibgit2("load");
  } catch (error) {
    if (BUILT_FOR_ANOTHER_NODE.test(messageOf(error))) {
      return `nodegit was built for another version of Node than this one, ${process.versions.node}`;
    }
    return `nodegit is not installed or was not built (${firstLine(error)})`;
  }
  try {
    if (repo) await callLibgit2("open", repo.commonDir);
    return undefined;
  } catch (error) {
    return `libgit2 cannot open this repository (${firstLine(error)})`;
  }
}

/** Chooses libgit2 or git anew for each operation: one git command can make a repository one that libgit2 cannot open. */
export async function chooseStore(repo: Repo | undefined): Promise<StoreChoice> {
  const forced = process.env.PI_CREWS_STORE?.trim().toLowerCase();
  if (forced === "git") return { kind: "git", why: "PI_CREWS_STORE asks for it" };
  if (forced && forced !== "libgit2") {
    throw new EngineError({ reason: "unknown-store", value: forced });
  }
  const why = await obstacleToLibgit2(repo);
  if (why === undefined) return { kind: "libgit2" };
  if (!forced) return { kind: "git", why };
  throw new EngineError({ reason: "no-libgit2", why });
}

export async function openStore(repo: Repo): Promise<ObjectStore> {
  return !repo.scratch && (await chooseStore(repo)).kind === "libgit2" ? libgit2Store(repo) : plumbingStore(repo);
}

/** Runs `work` on the repository with a folder for new objects, which is deleted afterwards. */
export function withScratchObjects<T>(repo: Repo, work: (repo: Repo) => Promise<T>): Promise<T> {
  return withScratch((folder) => work({ ...repo, scratch: { folder, beside: `${repo.commonDir}/objects` } }));
}
