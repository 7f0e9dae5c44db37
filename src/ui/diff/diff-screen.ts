// A result's patch on the whole screen, with a list of its files. Only what is in view is drawn.
import { type ExtensionContext, rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { printablePath } from "../../text/terminal.ts";
import { drawFrame, type Frame, searchInput, titleLine } from "../shared/frame.ts";
import { arrowsHint, hint, listStep, pressed } from "../shared/keys.ts";
import { clip, spread, windowStart } from "../shared/layout.ts";
import { scrollHints } from "../shared/pager.ts";
import { type Screen, showScreen } from "../shared/screen.ts";
import { fileRows } from "../shared/states.ts";
import { type Blocks, Viewport } from "../shared/viewport.ts";
import { type PatchFile, parsePatch, patchBlocks } from "./patch.ts";

/** `text` is a raw patch, which notes may precede. */
type TitledPatch = { title: string; text: string };

export async function showDiff(ctx: ExtensionContext, diff: TitledPatch): Promise<void> {
  await showScreen(ctx.ui, ({ theme, close }) => new DiffScreen(theme, diff, close));
}

const ordinal = (index: number, count: number): string =>
  `${(index + 1).toLocaleString("en-US")} of ${count.toLocaleString("en-US")}`;

export class DiffScreen implements Screen {
  /** Letters scroll or search here, and Enter changes nothing. */
  readonly takesText = true;
  readonly #theme: Theme;
  readonly #title: string;
  readonly #back: () => void;
  readonly #files: PatchFile[];
  readonly #blocks: Blocks;
  readonly #viewport = new Viewport("top");
  /** The file that was jumped to, until the next scroll. The last files of a patch cannot reach the top line. */
  #jumpedTo: number | undefined;
  #list: FileList | undefined;

  constructor(theme: Theme, { title, text }: TitledPatch, back: () => void) {
    const patch = parsePatch(text);
    this.#theme = theme;
    this.#title = title;
    this.#back = back;
    this.#files = patch.files;
    this.#blocks = patchBlocks(theme, patch);
  }

  frame(width: number): Frame {
    const theme = this.#theme;
    const title = titleLine(theme, this.#title);
    if (this.#list) return this.#list.frame(title, width);
    const index = this.#currentFile();
    const several = this.#files.length > 1;
    const path = theme.fg("muted", printablePath(this.#files[index]?.path ?? ""));
    const position = theme.fg("muted", ordinal(index, this.#files.length));
    return {
      header: [several ? spread(`${title}  ${path}`, position, width - 2) : title],
      body: (height) => this.#viewport.render(this.#blocks, width, height),
      hints: () => {
        const { position, keys } = scrollHints(theme, this.#viewport);
        return [
          ...position,
          ...(several ? [rawKeyHint("tab", "files"), rawKeyHint("←→", "file")] : []),
          ...(this.#viewport.scrolls ? keys : []),
          hint("cancel", "back"),
        ];
      },
    };
  }

  render(width: number, height: number): string[] {
    return drawFrame(this.#theme, width, height, this.frame(width));
  }

  handleInput(data: string): void {
    if (this.#list) this.#list.handleInput(data);
    else if (pressed(data, "cancel")) this.#back();
    else if (matchesKey(data, "left")) this.#jump(this.#currentFile() - 1);
    else if (matchesKey(data, "right")) this.#jump(this.#currentFile() + 1);
    else if (matchesKey(data, "tab")) this.#openList();
    else {
      this.#jumpedTo = undefined;
      this.#viewport.handleInput(this.#blocks, data);
    }
  }

  scroll(lines: number): void {
    if (this.#list) this.#list.move(lines);
    else {
      this.#jumpedTo = undefined;
      this.#viewport.scroll(this.#blocks, lines);
    }
  }

  #currentFile(): number {
    if (this.#jumpedTo !== undefined) return this.#jumpedTo;
    const top = this.#viewport.firstBlock(this.#blocks);
    const index = this.#files.findLastIndex(({ start }) => start <= top);
    return Math.max(0, index);
  }

  #jump(index: number): void {
    const file = this.#files[index];
    if (!file) return;
    this.#jumpedTo = index;
    this.#viewport.jumpTo(this.#blocks, file.start);
  }

  #openList(): void {
    if (this.#files.length < 2) return;
    this.#list = new FileList(this.#theme, this.#files, this.#currentFile(), (chosen) => {
      this.#list = undefined;
      if (chosen) this.#jump(this.#files.indexOf(chosen));
    });
  }
}

/** The files of a patch with their line counts. Typing narrows it to the paths that hold the text. */
class FileList {
  readonly #theme: Theme;
  readonly #files: PatchFile[];
  readonly #close: (chosen?: PatchFile) => void;
  readonly #search;
  #matches: PatchFile[];
  #cursor: number;
  #firstRow = 0;
  #height = 1;

  constructor(theme: Theme, files: PatchFile[], cursor: number, close: (chosen?: PatchFile) => void) {
    this.#theme = theme;
    this.#files = files;
    this.#matches = files;
    this.#cursor = cursor;
    this.#close = close;
    this.#search = searchInput(theme);
  }

  frame(title: string, width: number): Frame {
    const theme = this.#theme;
    const count = this.#matches.length;
    const position = count > 0 ? theme.fg("muted", ordinal(this.#cursor, count)) : "";
    return {
      header: [spread(title, position, width - 2), ...this.#search.render(width - 2)],
      body: (height) => {
        if (count === 0) return [clip(theme.fg("muted", "   No match"), width)];
        this.#height = height;
        this.#firstRow = windowStart(this.#firstRow, this.#cursor, height, count);
        const rows = fileRows(theme, this.#matches.slice(this.#firstRow, this.#firstRow + height), width - 4);
        return rows.map((row, at) =>
          this.#firstRow + at === this.#cursor ? theme.fg("accent", ` → ${row}`) : `   ${row}`,
        );
      },
      hints: () => [hint("confirm", "show"), arrowsHint("move"), hint("cancel", "back")],
    };
  }

  handleInput(data: string): void {
    const step = listStep(data, this.#height);
    if (pressed(data, "cancel") || matchesKey(data, "tab")) this.#close();
    else if (pressed(data, "confirm")) this.#close(this.#matches[this.#cursor]);
    else if (step) this.move(step);
    else {
      const before = this.#search.getValue();
      this.#search.handleInput(data);
      const term = this.#search.getValue();
      if (term === before) return;
      this.#matches = this.#files.filter(({ path }) => path.toLowerCase().includes(term.toLowerCase()));
      this.#cursor = 0;
    }
  }

  move(rows: number): void {
    this.#cursor = Math.max(0, Math.min(this.#cursor + rows, this.#matches.length - 1));
  }
}
