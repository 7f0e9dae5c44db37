// A child's conversation on the whole screen. It takes no text: a message is written in Pi's own input.
import { type ExtensionAPI, rawKeyHint } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import type { ChildView } from "../../contract/views.ts";
import type { ConversationWatch } from "../../pi/conversation.ts";
import { displaySettings } from "../../pi/drawing.ts";
import { errorText } from "../../text/failures.ts";
import { printableLine } from "../../text/terminal.ts";
import { DiffScreen } from "../diff/diff-screen.ts";
import { drawFrame, titleLine } from "../shared/frame.ts";
import { hint, pressed } from "../shared/keys.ts";
import { spread, wrap } from "../shared/layout.ts";
import { scrollHints } from "../shared/pager.ts";
import type { Screen, ScreenContext } from "../shared/screen.ts";
import type { Selection } from "../shared/selection.ts";
import { hasEnded, statusText } from "../shared/states.ts";
import { Viewport } from "../shared/viewport.ts";
import { ChildPane, type PaneSources } from "./child-pane.ts";
import type { Extensions } from "./message-views.ts";

type ConversationSources = PaneSources & {
  pi: Pick<ExtensionAPI, "getSettings">;
  selection: Selection;
  watch(name: string): ConversationWatch;
  /** Another child's extensions, which draw the conversation of a child whose session has closed. */
  keptExtensions(): Extensions | undefined;
  stop(name: string): void;
  /** Begins a message to the child in Pi's input. */
  tell(name: string): void;
  readDiff(name: string): Promise<{ title: string; text: string }>;
  /** Each child's reading position. It outlives the screen. */
  viewports: Map<string, Viewport>;
  expanded: boolean;
};

// No text holds these keys, so a sentence that is typed into the screen by mistake cannot stop or instruct a child.
const STOP_KEY = "ctrl+x";
const TELL_KEY = "ctrl+t";
const DIFF_KEY = "ctrl+f";

const hasDiff = ({ work, worktreePath }: ChildView): boolean => Boolean(work ?? worktreePath);

export class ConversationScreen implements Screen {
  readonly #context: ScreenContext;
  readonly #sources: ConversationSources;
  #pane: ChildPane;
  #expanded: boolean;
  #askingToStop = false;
  /** The diff that covers the conversation. While that is being read, or if it cannot be, a line that says so. */
  #diff: DiffScreen | { notice: string } | undefined;

  constructor(context: ScreenContext, sources: ConversationSources) {
    this.#context = context;
    this.#sources = sources;
    this.#expanded = sources.expanded;
    this.#pane = this.#openPane();
  }

  render(width: number, height: number): string[] {
    if (this.#diff instanceof DiffScreen) return this.#diff.render(width, height);
    const { theme } = this.#context;
    const { children, index, child } = this.#current();
    if (hasEnded(child)) this.#askingToStop = false;
    this.#pane.update();
    const agent = child.agent === child.name ? "" : theme.fg("muted", ` ${printableLine(child.agent)}`);
    const title = `${titleLine(theme, child.name)}${agent}  ${statusText(theme, child)}`;
    const question = `Stop ${printableLine(child.name)}? Its changes and records stay.`;
    const notice = this.#askingToStop ? question : this.#diff?.notice;
    return drawFrame(theme, width, height, {
      header: [spread(title, theme.fg("muted", `${index + 1} of ${children.length}`), width - 2)],
      body: (room) => this.#pane.body(width, room),
      notice: notice ? wrap(theme.fg("warning", notice), width - 2) : [],
      hints: () => this.#hints(child, children.length),
      footer: this.#pane.footer(width),
    });
  }

  handleInput(data: string): void {
    if (this.#diff instanceof DiffScreen) {
      this.#diff.handleInput(data);
      return;
    }
    this.#diff = undefined;
    const { child } = this.#current();
    if (this.#askingToStop) {
      this.#askingToStop = matchesKey(data, STOP_KEY);
      if (pressed(data, "confirm")) this.#sources.stop(child.name);
    } else if (pressed(data, "cancel")) this.#context.close();
    else if (matchesKey(data, "left")) this.#turn(-1);
    else if (matchesKey(data, "right")) this.#turn(1);
    else if (matchesKey(data, STOP_KEY)) this.#askingToStop = !hasEnded(child);
    else if (matchesKey(data, DIFF_KEY) && hasDiff(child)) void this.#showDiff(child.name);
    else if (matchesKey(data, TELL_KEY)) {
      this.#context.close();
      this.#sources.tell(child.name);
    } else if (pressed(data, "expand")) {
      this.#expanded = !this.#expanded;
      this.#pane.transcript.expanded = this.#expanded;
    } else {
      // A key can come before this child's first frame, and a page is as tall as the last frame.
      const { columns, rows } = this.#context.tui.terminal;
      this.render(columns, rows);
      this.#pane.viewport.handleInput(this.#pane.transcript, data);
    }
  }

  scroll(lines: number): void {
    if (this.#diff instanceof DiffScreen) this.#diff.scroll(lines);
    else this.#pane.viewport.scroll(this.#pane.transcript, lines);
  }

  /** Makes the components again after a change of theme, since they keep the colours that they were made with. */
  invalidate(): void {
    this.#pane.dispose();
    this.#pane = this.#openPane();
  }

  dispose(): void {
    this.#pane.dispose();
  }

  async #showDiff(name: string): Promise<void> {
    const { tui, theme } = this.#context;
    const reading = { notice: "Reading the diff..." };
    const back = () => {
      this.#diff = undefined;
    };
    this.#diff = reading;
    const diff = await this.#sources.readDiff(name).then(
      (patch) => new DiffScreen(theme, patch, back),
      (error) => ({ notice: printableLine(errorText(error, "user")) }),
    );
    // Any key meanwhile means that the user has moved on.
    if (this.#diff === reading) this.#diff = diff;
    tui.requestRender();
  }

  #current(): { children: ChildView[]; index: number; child: ChildView } {
    const { selection } = this.#sources;
    const [children, index] = [selection.children(), selection.index];
    return { children, index, child: children[index] };
  }

  #turn(step: number): void {
    this.#sources.selection.move(step);
    this.invalidate();
  }

  #openPane(): ChildPane {
    const { tui, theme } = this.#context;
    const { pi, selection, viewports } = this.#sources;
    const viewport = viewports.get(selection.name) ?? new Viewport("follow");
    viewports.set(selection.name, viewport);
    const watch = this.#sources.watch(selection.name);
    const extensions = () => watch.session()?.extensionRunner ?? this.#sources.keptExtensions();
    const rendering = { tui, theme, display: displaySettings(pi), watch, extensions };
    const pane = new ChildPane(rendering, this.#sources, viewport);
    pane.transcript.expanded = this.#expanded;
    return pane;
  }

  #hints(child: ChildView, childCount: number): string[] {
    if (this.#askingToStop) return [hint("confirm", "stop"), hint("cancel", "keep going")];
    const { theme } = this.#context;
    const { viewport } = this.#pane;
    const { position, keys } = scrollHints(theme, viewport);
    return [
      ...position,
      ...(viewport.hasNewOutput && viewport.position ? [theme.fg("warning", "New output below.")] : []),
      ...keys.slice(0, 1),
      ...(childCount > 1 ? [rawKeyHint("←→", "child")] : []),
      ...(hasDiff(child) ? [rawKeyHint(DIFF_KEY, "diff")] : []),
      rawKeyHint(TELL_KEY, "tell"),
      ...(hasEnded(child) ? [] : [rawKeyHint(STOP_KEY, "stop")]),
      hint("expand", this.#expanded ? "collapse" : "expand"),
      ...keys.slice(1),
      hint("cancel", "back"),
    ];
  }
}
