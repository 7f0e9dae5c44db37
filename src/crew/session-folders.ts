import type { Ownership } from "../system/owner.ts";
import type { SessionPlace } from "../workspace/places.ts";
import { claimSession } from "../workspace/sessions/sessions.ts";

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
