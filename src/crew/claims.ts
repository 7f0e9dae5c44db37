import { CrewError } from "../contract/errors.ts";

/** `holder` is a child's name, or absent for a removal, apply or undo. */
export type Claim = { owner: string; use: "alone" | "shared"; holder?: string };

/** Who is using which child's worktree. */
export class Claims {
  readonly #held = new Set<Claim>();

  /** Takes all of the claims, or throws and takes none. */
  take(claims: Claim[]): void {
    const granted = [...this.#held];
    for (const claim of claims) {
      const rivals = granted.filter((other) => other.owner === claim.owner && [other.use, claim.use].includes("alone"));
      if (rivals.length > 0) throw this.#busy(claim, rivals);
      granted.push(claim);
    }
    for (const claim of claims) this.#held.add(claim);
  }

  isHeld(owner: string): boolean {
    return this.#held.values().some((claim) => claim.owner === owner);
  }

  release(claims: Claim[]): void {
    for (const claim of claims) this.#held.delete(claim);
  }

  #busy({ owner }: Claim, rivals: Claim[]): CrewError {
    const children = rivals.flatMap(({ holder }) => holder ?? []).join(", ");
    let message = `The worktree of ${owner} is being applied or removed. Try again when that is done.`;
    if (children) message = `The worktree of ${owner} is in use by ${children}. Wait for the run to end, or cancel it.`;
    if (!rivals.some((rival) => this.#held.has(rival))) {
      message = `A child with write or edit needs the worktree of ${owner} alone, and ${children} in the same call targets it too. Spawn them one after the other.`;
    }
    return new CrewError({ code: "WORKSPACE_BUSY", reason: "claimed", message });
  }
}
