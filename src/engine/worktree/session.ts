import { join } from "node:path";
import { EngineError, type Holder } from "../errors.ts";
import { withFileLock } from "../system/lock.ts";
import { becomeOwner, type Ownership, ownersOf } from "../system/owner.ts";

const OWNER = ".owner-";

/** The records of one session. While a process has it open, no other removes or refreshes its worktrees. */
export class Session {
  readonly #folder: string;
  readonly #lock: string;
  #claim: Promise<Ownership> | undefined;

  constructor(folder: string, id: string, locks: string) {
    this.#folder = folder;
    this.#lock = join(locks, `session-${id}.lock`);
  }

  /**
   * Makes the session's folder and marks it as open, unless a running process has it open already: that is an error.
   * Two processes that try at the same moment cannot both succeed.
   */
  async claim(): Promise<void> {
    this.#claim ??= withFileLock(
      this.#lock,
      undefined,
      async () => {
        const holder = ownersOf(this.#folder, OWNER).find(({ state }) => state === "running");
        if (holder) throw new EngineError({ reason: "session-open", holder });
        return becomeOwner(this.#folder, OWNER);
      },
      { lock: "session" },
    );
    await this.#claim.catch((cause) => {
      this.#claim = undefined;
      throw cause instanceof EngineError
        ? cause
        : new EngineError({ reason: "records-unwritable", folder: this.#folder }, { cause });
    });
  }

  async release(): Promise<void> {
    const claim = this.#claim;
    this.#claim = undefined;
    await claim?.then((ownership) => ownership.release()).catch(() => {});
  }

  /** A process that has the session open, or that cannot be shown to have ended. */
  get holder(): Holder | undefined {
    return ownersOf(this.#folder, OWNER)[0];
  }

  /** Runs `work` unless the session is open, and keeps it from being opened meanwhile. */
  whileClosed<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    return withFileLock(
      this.#lock,
      signal,
      () => {
        const { holder } = this;
        if (holder) throw new EngineError({ reason: "session-open", holder });
        return work();
      },
      { lock: "session" },
    );
  }
}
