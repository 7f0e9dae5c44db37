import type { SessionPlace } from "../engine/storage.ts";
import type { Ownership } from "../engine/system/owner.ts";
import { claimSession } from "../engine/worktree/session.ts";

/** The folders that this session has marked as open. There are several if its project has moved. */
export class SessionFolders {
  readonly #owned = new Map<string, Promise<Ownership>>();

  async own(session: SessionPlace): Promise<void> {
    const ownership = this.#owned.get(session.folder) ?? claimSession(session);
    this.#owned.set(session.folder, ownership);
    await ownership.catch((error) => {
      this.#owned.delete(session.folder);
      throw error;
    });
  }

  async release(): Promise<void> {
    await Promise.allSettled([...this.#owned.values()].map(async (ownership) => (await ownership).release()));
  }
}
