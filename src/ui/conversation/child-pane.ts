// One child's conversation and footer, while the conversation screen shows that child.
import type { ExtensionAPI, ModelRegistry, SessionManager } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { messageOf } from "../../engine/startup.ts";
import { childFooter } from "../../pi/drawing-footer.ts";
import { printable, printableLine } from "../../text/terminal.ts";
import { wrap } from "../shared/layout.ts";
import type { Viewport } from "../shared/viewport.ts";
import type { RenderContext } from "./message-views.ts";
import { Transcript } from "./transcript.ts";

export type PaneSources = { pi: Pick<ExtensionAPI, "exec">; registry: ModelRegistry };

export class ChildPane {
  readonly transcript: Transcript;
  readonly viewport: Viewport;
  readonly #context: RenderContext;
  readonly #sources: PaneSources;
  readonly #unsubscribe: () => void;
  /** The child's session. This reference keeps a closed conversation in memory while it is shown. */
  #sessionManager: SessionManager | undefined;
  #footer: Component | undefined;
  #branch: string | null = null;
  #problem: string | undefined;

  constructor(context: RenderContext, sources: PaneSources, viewport: Viewport) {
    this.#context = context;
    this.#sources = sources;
    this.viewport = viewport;
    this.transcript = new Transcript(context);
    this.#unsubscribe = context.watch.subscribe(() => {
      this.#problem = undefined;
      context.tui.requestRender();
    });
  }

  /** Reads what the child has added since the last frame. */
  update(): void {
    if (this.#problem) return;
    try {
      const sessionManager = this.#context.watch.sessionManager();
      if (sessionManager && sessionManager !== this.#sessionManager) this.#adopt(sessionManager);
      this.viewport.noteOutput(this.transcript.update());
    } catch (error) {
      this.#problem = `Cannot read this conversation: ${messageOf(error)}`;
    }
  }

  body(width: number, height: number): string[] {
    const { theme } = this.#context;
    if (this.#problem) return wrap(theme.fg("error", printable(this.#problem)), width, " ");
    if (this.transcript.count === 0) return wrap(theme.fg("muted", "\nNo messages yet."), width, " ");
    return this.viewport.render(this.transcript, width, height);
  }

  footer(width: number): readonly string[] {
    return this.#footer?.render(width) ?? [];
  }

  dispose(): void {
    this.#unsubscribe();
    this.transcript.endStep();
  }

  #adopt(sessionManager: SessionManager): void {
    const { watch, display, tui } = this.#context;
    const { pi, registry } = this.#sources;
    this.#sessionManager = sessionManager;
    const { autoCompact } = display;
    const branch = () => this.#branch;
    this.#footer = childFooter({ sessionManager, inherited: watch.inherited(), registry, autoCompact, branch });
    // Starting git takes as long as a frame, so it waits until this frame is drawn.
    void Promise.resolve()
      .then(() => pi.exec("git", ["-C", sessionManager.getCwd(), "branch", "--show-current"]))
      .then(({ code, stdout }) => {
        this.#branch = code === 0 ? printableLine(stdout.trim()) || "detached" : null;
        tui.requestRender();
      })
      // If git fails, the footer shows no branch.
      .catch(() => {});
  }
}
