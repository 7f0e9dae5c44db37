// A result's patch on the whole screen, with a list of its files. Only what is in view is drawn.
import { type ExtensionContext, rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { plural } from "../../text/lists.ts";
import { printablePath } from "../../text/terminal.ts";
import { drawFrame, type Frame, searchInput, titleLine } from "../shared/frame.ts";
import { arrowsHint, hint, listStep, pressed } from "../shared/keys.ts";
import { clip, spread, windowStart } from "../shared/layout.ts";
import { scrollHints } from "../shared/pager.ts";
import { type Screen, showScreen } from "../shared/screen.ts";
import { fileRows } from "../shared/states.ts";
import { type Blocks, Viewport } from "../shared/viewport.ts";
import { type PatchFile, parsePatch, patchBlocks } from "./patch.ts";

/** `text` is a raw patch, which notes may precede. One that is `soFar` is no result yet, so none of it can be applied. */
type TitledPatch = { title: string; text: string; soFar?: true };

/** Gives the paths that the user chose to apply, if they did. */
export async function showDiff(ctx: ExtensionContext, diff: TitledPatch): Promise<string[] | undefined> {
  let chosen: string[] | undefined;
  await showScreen(ctx.ui, ({ theme, close }) => {
    const apply = (paths: string[]): void => {
      chosen = paths;
      close();
    };
    return new DiffScreen(theme, diff, close, apply);
  });
  return chosen;
}

/** No run of typed or pasted text holds this key. */
const APPLY_KEY = "ctrl+s";

/** The files to apply. It is unset where none may be chosen. */
type Chosen = Set<PatchFile> | undefined;

const applyHints = (chosen: Chosen): string[] =>
  chosen?.size ? [rawKeyHint(APPLY_KEY, `apply ${plural(chosen.size, "file")}`)] : [];

const ordinal = (index: number, count: number): string =>
  `${(index + 1).toLocaleString("en-US")} of ${count.toLocaleString("en-US")}`;

export class DiffScreen implements Screen {
  /** Letters scroll or search here, and Enter changes nothing. */
  readonly takesText = true;
  readonly #theme: Theme;
  readonly #title: string;
  readonly #back: () => void;
  readonly #apply: ((paths: string[]) => void) | undefined;
  readonly #files: PatchFile[];
  readonly #chosen: Chosen;
  readonly #blocks: Blocks;
  readonly #viewport = new Viewport("top");
  /** The file that was jumped to, until the next scroll. The last files of a patch cannot reach the top line. */
  #jumpedTo: number | undefined;
  #list: FileList | undefined;

  constructor(theme: Theme, { title, text, soFar }: TitledPatch, back: () => void, apply?: (paths: string[]) => void) {
    const patch = parsePatch(text);
    this.#theme = theme;
    this.#title = title;
    this.#back = back;
    this.#apply = apply;
    this.#chosen = apply && !soFar ? new Set() : undefined;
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
          ...applyHints(this.#chosen),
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
    if (matchesKey(data, APPLY_KEY)) this.#applyChosen();
    else if (this.#list) this.#list.handleInput(data);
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

  #applyChosen(): void {
    if (this.#chosen?.size) this.#apply?.([...this.#chosen].map(({ path }) => path));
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
    this.#list = new FileList(this.#theme, this.#files, this.#chosen, this.#currentFile(), (shown) => {
      this.#list = undefined;
      if (shown) this.#jump(this.#files.indexOf(shown));
    });
  }
}

/** The files of a patch with their line counts. Typing narrows it to the paths that hold the text, and Space chooses one to apply. */
class FileList {
  readonly #theme: Theme;
  readonly #files: PatchFile[];
  readonly #chosen: Chosen;
  readonly #close: (shown?: PatchFile) => void;
  readonly #search;
  #matches: PatchFile[];
  #cursor: number;
  #firstRow = 0;
  #height = 1;

  constructor(theme: Theme, files: PatchFile[], chosen: Chosen, cursor: number, close: (shown?: PatchFile) => void) {
    this.#theme = theme;
    this.#files = files;
    this.#chosen = chosen;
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
        const shown = this.#matches.slice(this.#firstRow, this.#firstRow + height);
        return fileRows(theme, shown, width - 8).map((text, at) => {
          const row = this.#chosen ? `${this.#chosen.has(shown[at]) ? "[x]" : "[ ]"} ${text}` : text;
          return this.#firstRow + at === this.#cursor ? theme.fg("accent", ` → ${row}`) : `   ${row}`;
        });
      },
      hints: () => [
        ...applyHints(this.#chosen),
        hint("confirm", "show"),
        ...(this.#chosen ? [rawKeyHint("space", "choose to apply")] : []),
        arrowsHint("move"),
        hint("cancel", "back"),
      ],
    };
  }

  handleInput(data: string): void {
    const step = listStep(data, this.#height);
    if (pressed(data, "cancel") || matchesKey(data, "tab")) this.#close();
    else if (pressed(data, "confirm")) this.#close(this.#matches[this.#cursor]);
    else if (step) this.move(step);
    else if (matchesKey(data, "space")) this.#toggle(this.#matches[this.#cursor]);
    else {
      const before = this.#search.getValue();
      this.#search.handleInput(data);
      const term = this.#search.getValue();
      if (term === before) return;
      this.#matches = this.#files.filter(({ path }) => path.toLowerCase().includes(term.toLowerCase()));
      this.#cursor = 0;
    }
  }

  #toggle(file: PatchFile | undefined): void {
    if (file && !this.#chosen?.delete(file)) this.#chosen?.add(file);
  }

  move(rows: number): void {
    this.#cursor = Math.max(0, Math.min(this.#cursor + rows, this.#matches.length - 1));
  }
}
