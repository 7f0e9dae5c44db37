import type { CheckoutRun, OperationOptions, Repository, SharedStateWatch } from "../engine/index.ts";
import { type Child, mayWrite } from "./child.ts";
import { hasTool } from "./child-port.ts";
import {
  type PreparedEnvironment,
  type RunEnvironment,
  type Saved,
  sourceChangesOf,
  withErrorText,
} from "./run-environment.ts";
import { finishSharedState } from "./shared-state.ts";

/** One run of a child in the user's own folder. If the child can change files there, a snapshot of them is kept. */
export class SharedFolder implements RunEnvironment {
  readonly #child: Child;
  readonly #repository: Repository;
  readonly #hasBash: boolean;
  readonly #canChangeFiles: boolean;
  #run?: CheckoutRun;
  #sharedState?: SharedStateWatch;

  constructor(child: Child, repository: Repository) {
    this.#child = child;
    this.#repository = repository;
    this.#hasBash = hasTool(child.definition.profile.tools, "bash");
    this.#canChangeFiles = this.#hasBash || mayWrite(child.definition);
  }

  async prepare(options: OperationOptions): Promise<PreparedEnvironment> {
    if (this.#canChangeFiles && (await this.#isInRepository())) {
      this.#run = this.#repository.checkout.beginRun(this.#child.worktree, options);
      this.#watchSharedState();
    }
    return { cwd: this.#repository.folder, notes: [], aroundCommand: this.#sharedState?.aroundCommand };
  }

  async beforeWork(): Promise<void> {
    await this.#run?.started;
  }

  async save({ error }: Parameters<RunEnvironment["save"]>[0]): Promise<Saved> {
    if (!this.#run) return error?.code === "RUNTIME_LOST" && this.#canChangeFiles ? this.#saveLost() : {};
    const shared = await finishSharedState(this.#child, this.#sharedState);
    const { sourceChanges, snapshot } = await this.#run.finish();
    return {
      ...shared,
      ...(sourceChanges && { sourceChanges: withErrorText(sourceChanges) }),
      ...(snapshot && { snapshot: withErrorText(snapshot) }),
    };
  }

  /** Nothing tells what a run changed before its process ended, so its snapshot stays. */
  async #saveLost(): Promise<Saved> {
    const snapshot = await this.#repository.checkout.keptSnapshot(this.#child.worktree).catch(() => undefined);
    if (!snapshot) return {};
    this.#watchSharedState();
    const shared = await finishSharedState(this.#child, this.#sharedState);
    return { ...shared, sourceChanges: sourceChangesOf(undefined), snapshot };
  }

  #watchSharedState(): void {
    const { worktree, state } = this.#child;
    if (this.#hasBash) this.#sharedState = this.#repository.checkout.watchSharedState(worktree, state.run);
  }

  #isInRepository(): Promise<boolean> {
    return this.#repository.top().then(Boolean, () => false);
  }
}
