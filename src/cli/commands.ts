// What each subcommand does with the engine.
import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { CrewError } from "../contract/errors.ts";
import {
  diskUse,
  EngineError,
  failedFor,
  type InventoryEntry,
  listPaths,
  type OperationOptions,
  Repository,
  type Worktree,
} from "../engine/index.ts";
import { diffText, refreshedText, savedFirstLines, undoneText } from "../text/applying.ts";
import { branchedText } from "../text/branching.ts";
import { failureOf } from "../text/failures.ts";
import { groupText } from "../text/group.ts";
import { type InventoryRow, inventoryText } from "../text/inventory.ts";
import { countOf, listLine } from "../text/lists.ts";
import { discardedText, removalText, wayBackText } from "../text/removal.ts";
import { DID_NOT_FIT, NOT_COPIED } from "../text/result.ts";
import type { Call, CommandName } from "./arguments.ts";

/** `subfolder` leads from the top to the current folder. */
type Context = Omit<Call, "command"> & { repository: Repository; subfolder: string; options: OperationOptions };

/** `address` is the shortest that names the worktree: what the answer calls it. */
type Named = { worktree: Worktree; address: string };

/** The first of the worktrees that a call has `named`, which for most commands is the only one. */
type WorktreeContext = Context & Named & { named: Named[] };

export type Answer = {
  text: string;
  /** The text is for a script to use as it is, so nothing in it is escaped. */
  exact?: boolean;
  json: unknown;
  ok: boolean;
  /** Lines for standard error. */
  problems?: string[];
};

/** Each worktree that the command makes has a session of its own, so that its name is free again after its removal. */
const SESSION_PREFIX = "cli-";
const madeByCommand = ({ sessionId }: Worktree): boolean => sessionId.startsWith(SESSION_PREFIX);
const nameTaken = (message: string): CrewError => new CrewError({ code: "NAME_TAKEN", reason: "name-taken", message });

async function create({ repository, name, options }: Context): Promise<Answer> {
  const make = async (): Promise<Answer> => {
    const rival = (await repository.list()).find(
      ({ worktree, items }) =>
        worktree.name === name && madeByCommand(worktree) && items.some(({ kind }) => kind !== "leftovers"),
    );
    if (rival)
      throw nameTaken(`${name} exists already. Choose another name, or run pi-crews remove ${rival.worktree.address}`);
    const sessionId = SESSION_PREFIX + new Date().toISOString().replace(/[-:.Z]/g, "");
    const worktree = repository.worktree({ sessionId, name });
    const { path, baseCommit, missingDependencies, didNotFit, secrets, leftOut, notCopied } = await worktree.withLease(
      async (leased) => leased.create(await repository.checkout.reserve([leased], options), options),
    );
    const json = {
      address: worktree.address,
      name,
      worktreePath: path,
      baseCommit,
      missingDependencies,
      didNotFit,
      secrets,
      leftOut,
      notCopied,
    };
    const problems = [
      ...listLine("Left out, since they could not be read or kept changing", listPaths(leftOut)),
      ...listLine(DID_NOT_FIT, listPaths(didNotFit)),
      ...listLine(NOT_COPIED, listPaths(notCopied)),
    ];
    return { text: path, exact: true, json, ok: true, problems };
  };
  // Every `new` of this name leases the same id, which has no worktree, so two at once cannot both find the name free.
  return repository
    .worktree({ sessionId: SESSION_PREFIX, name })
    .withLease(make)
    .catch((error) => {
      throw failedFor(error, "leased") ? nameTaken(`Another pi-crews is making ${name}. Choose another name.`) : error;
    });
}

async function rowOf(entry: InventoryEntry, signal: AbortSignal | undefined): Promise<InventoryRow> {
  const { worktree, items, salvageRefs, patchPath = null, error } = entry;
  const [folder, refs, leftovers] = ["worktree", "refs", "leftovers"].map((kind) =>
    items.find((item) => item.kind === kind),
  );
  // A worktree from 0.1.1 lies among its records, and is measured with them.
  const apart = folder?.path.startsWith(`${worktree.folder}/`) ? undefined : folder?.path;
  return {
    address: worktree.address,
    name: worktree.name,
    state: folder ? "ready" : refs ? "missing" : "removed",
    worktreePath: folder?.path ?? null,
    work: worktree.recordedWork ?? null,
    bytes: (await diskUse(worktree.folder, signal)) + (apart ? await diskUse(apart, signal) : 0),
    patchPath,
    leftoversPath: leftovers?.path ?? null,
    salvageRefs,
    openInPi: worktree.session.holder !== undefined,
    error: error ? failureOf(error, "WORKSPACE_UNAVAILABLE", "shell") : undefined,
  };
}

async function list({ repository, options }: Context): Promise<Answer> {
  const rows: InventoryRow[] = [];
  for (const entry of await repository.inventory()) {
    const holdsNothing = entry.worktree.recordedWork === "empty" && entry.items.length + entry.salvageRefs.length === 0;
    if (!holdsNothing) rows.push(await rowOf(entry, options.signal));
  }
  // Outside a repository this throws, where an empty list would mislead.
  if (rows.length === 0) await repository.top();
  const problems = rows.flatMap(({ error }) => (error ? `${error.code}: ${error.message}` : []));
  return { text: inventoryText(rows), json: rows, ok: problems.length === 0, problems };
}

async function diff({ worktree, address }: WorktreeContext): Promise<Answer> {
  // While a child runs, its latest result is not what its files hold. The lease refuses then.
  await worktree.withLease(async () => {}, { use: "shared" });
  const found = await worktree.diff();
  const { title, text } = diffText(address, found, "shell");
  return { text: `${title}\n${text.replace(/\n$/, "")}`, json: found, ok: true };
}

const refreshable = ({ worktree, address }: Named) => ({
  address,
  canRefresh: worktree.state === "ready" && !worktree.session.holder,
});

/** The engine offers a refresh only to a worktree's own session, and this command can refresh any closed one's. */
function withOwnAdvice(error: unknown, named: Named[]): unknown {
  if (!(error instanceof EngineError && error.problem.reason === "barred")) return error;
  const { problem } = error;
  const barred = named.find(({ worktree }) => worktree.address === problem.address);
  return barred ? new EngineError({ ...problem, ...refreshable(barred) }) : error;
}

async function apply({ repository, named, flags, paths, subfolder, options }: WorktreeContext): Promise<Answer> {
  const group = await repository.checkout.applyAll(
    named.map(({ worktree }) => worktree),
    { ...options, dryRun: flags["dry-run"], here: flags.here, paths, subfolder },
  );
  const text = groupText(group, { reader: "shell", children: named.map(refreshable) });
  return { text, json: named.length > 1 ? group : group.results[0], ok: group.state !== "conflict" };
}

async function branch({ repository, worktree, address, second, flags, options }: WorktreeContext): Promise<Answer> {
  const outcome = await repository.checkout.branch(worktree, second ?? worktree.name, {
    ...options,
    dryRun: flags["dry-run"],
  });
  return { text: branchedText(outcome, { address, reader: "shell" }), json: outcome, ok: outcome.state !== "conflict" };
}

async function undo({ repository, worktree, address }: WorktreeContext): Promise<Answer> {
  const undone = await repository.checkout.undo(worktree);
  return { text: undoneText(address, undone, undefined, "shell"), json: undone, ok: undone.state === "undone" };
}

async function refresh({ worktree, address, options }: WorktreeContext): Promise<Answer> {
  // The result keeps the files as they were before the merge. An open session is refused below, with nothing saved.
  const savedAs = worktree.session.holder ? undefined : await worktree.saveChanges();
  const refreshed = await worktree.withLease((leased) => leased.refresh(options));
  const lines = [...savedFirstLines(address, savedAs, "shell"), refreshedText(address, worktree.path, refreshed)];
  return { text: lines.join("\n"), json: { ...refreshed, savedAs }, ok: countOf(refreshed.conflicts) === 0 };
}

async function remove({ repository, worktree, address, flags, options }: WorktreeContext): Promise<Answer> {
  if (flags.leftovers) {
    const bytes = await worktree.withLease((leased) => leased.discardLeftovers());
    return { text: discardedText(address, bytes), json: { freedBytes: bytes ?? 0 }, ok: true };
  }
  // No run ends in a worktree that the command made, so nothing else would save its files.
  const savedAs = madeByCommand(worktree) && !flags.salvage ? await worktree.saveChanges() : undefined;
  const removal = await worktree.withLease((leased) =>
    repository.checkout.remove(leased, { ...options, salvage: flags.salvage }),
  );
  const text = removalText(address, removal, "shell");
  return { text, json: { ...removal, savedAs }, ok: removal.outcome === "removed" };
}

/** Finds the worktrees that the call names, and adds the first one's address and name to the JSON. */
function onWorktree(command: (context: WorktreeContext) => Promise<Answer>): (context: Context) => Promise<Answer> {
  const run = async (context: Context): Promise<Answer> => {
    const { repository, names, options } = context;
    const [entries, ...worktrees] = await Promise.all([
      repository.inventory(),
      ...names.map((name) => repository.find(name)),
    ]);
    const chosen = entries.filter((entry) => worktrees.includes(entry.worktree));
    // Leftovers can be deleted whatever the records say.
    for (const { error } of chosen) if (error && !context.flags.leftovers) throw error;
    options.signal?.throwIfAborted();
    // A worktree serves as the checkout only of those that were made from it.
    const madeHere = chosen.length > 0 && chosen.every(({ checkout }) => checkout === repository.folder);
    const checkout = madeHere ? undefined : await checkoutOf(repository.folder, entries);
    if (checkout) {
      process.chdir(checkout);
      const origin = await Repository.open(checkout);
      const addresses = worktrees.map(({ address }) => address);
      const answer = await run({ ...context, repository: origin, names: addresses }).finally(() => origin.close());
      return existsSync(repository.folder) ? answer : { ...answer, text: `${answer.text}\n${wayBackText(checkout)}` };
    }
    const named = worktrees.map((worktree) => {
      const isShared = entries.some((entry) => entry.worktree !== worktree && entry.worktree.name === worktree.name);
      return { worktree, address: isShared ? worktree.address : worktree.name };
    });
    const [{ worktree }] = named;
    const answer = await command({ ...context, ...named[0], named }).catch((error) => {
      throw withOwnAdvice(error, named);
    });
    return { ...answer, json: { address: worktree.address, name: worktree.name, ...(answer.json as object) } };
  };
  return run;
}

/** If `top` is one of these worktrees, the checkout that it was made from. `top` is a real path, as git gives it. */
async function checkoutOf(top: string, entries: InventoryEntry[]): Promise<string | undefined> {
  for (const { items, checkout } of entries) {
    const path = items.find(({ kind }) => kind === "worktree")?.path;
    if (path && top === (await realpath(path).catch(() => path))) return checkout;
  }
  return undefined;
}

export const COMMANDS: Record<CommandName, (context: Context) => Promise<Answer>> = {
  new: create,
  list,
  diff: onWorktree(diff),
  apply: onWorktree(apply),
  branch: onWorktree(branch),
  undo: onWorktree(undo),
  refresh: onWorktree(refresh),
  remove: onWorktree(remove),
};
