// Who may use a worktree, across processes. Each user writes its own file and then looks at the others', so two that
// come at the same moment can both be refused, and never both admitted.

import { hash } from "node:crypto";
import { basename } from "node:path";
import { EngineError, type Holder } from "../errors.ts";
import type { WorktreeContext } from "../results/context.ts";
import { NAME_PATTERN } from "../storage.ts";
import { becomeOwner, type Ownership, ownersOf } from "../system/owner.ts";

/** `shared` leases exclude only one that is `alone`. `user` is a name by which a refusal can tell who holds it. */
export type LeaseOptions = { use?: "alone" | "shared"; user?: string };

/** Throws at once if the worktree is in use. A lease of a process that has ended counts for nothing. */
export function takeLease(child: WorktreeContext, { use = "alone", user = "" }: LeaseOptions): Ownership {
  if (user && !NAME_PATTERN.test(user)) throw new EngineError({ reason: "bad-name", name: user });
  const { locks } = child.checkout;
  const prefix = `lease-${hash("sha1", `${child.sessionId}/${child.name}`)}.`;
  let lease: Ownership;
  try {
    lease = becomeOwner(locks, `${prefix}${use}.${user}.`);
  } catch (cause) {
    throw new EngineError({ reason: "records-unwritable", folder: locks }, { cause });
  }
  const termsOf = ({ file }: Holder): string[] => basename(file).split(".").slice(1);
  const rivals = ownersOf(locks, prefix, { sweep: true }).filter(
    (other) => other.file !== lease.file && (use === "alone" || termsOf(other)[0] !== "shared"),
  );
  if (rivals.length === 0) return lease;
  lease.release();
  const elsewhere = rivals.find((other) => other.state !== "running" || other.pid !== process.pid);
  const users = rivals.flatMap((other) => termsOf(other)[1] || []).sort();
  throw new EngineError({ reason: "leased", address: child.address, users, elsewhere });
}
