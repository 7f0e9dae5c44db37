// A list in Pi's style. Pi's own has no headings, wraps around at its ends and cannot ask twice.
import { rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { fuzzyFilter, type Input, matchesKey } from "@earendil-works/pi-tui";
import { printable, printableLine } from "../../text/terminal.ts";
import { type Frame, searchInput } from "../shared/frame.ts";
import { arrowsHint, hint, listStep, pressed } from "../shared/keys.ts";
import { clip, column, widest, windowStart, wrap } from "../shared/layout.ts";
import { type Action, askingHints, type Page, type Pages } from "./pages.ts";

export type Row = {
  /** The row's name, as raw text that the list escapes. */
  label: string;
  /** Identifies the row within its section, where the label does not. */
  key?: string;
  /** Shown beside the label. It is already escaped and coloured. */
  value?: string;
  /** Raw text, shown while the cursor is on the row. */
  about?: string;
  action?: Action;
  checked?: boolean;
  toggle?(): void;
};

/** `id` stays the same while the title changes. A `pinned` title stays on screen while the list scrolls. */
export type Section = { id?: string; title?: string; pinned?: boolean; rows: Row[] };

type ListOptions = {
  header(width: number, height: number): string[];
  /** The list's content, read again for every frame. */
  sections(): Section[];
  searchable?: boolean;
  /** The label of the row that the cursor starts on. */
  start?: string;
  /** The hint for Esc, where it is not "back". */
  leave?: string;
  resume?: Page["resume"];
};

type KeyedRow = Row & { key: string };
type ListLine = { text: string; key?: string; pinned?: boolean };

const ABOUT_FROM_ROWS = 16;
const keyOf = ({ id = "" }: Pick<Section, "id">, { key, label }: Row): string => `${id}/${key ?? label}`;

/** A row that says why a list could not be read, or none if there was no problem. */
export function problemRows(theme: Theme, problem: string | undefined): Row[] {
  if (problem === undefined) return [];
  return [{ label: "Cannot be listed", value: theme.fg("error", printableLine(problem)), about: problem }];
}

export class ListPage implements Page {
  readonly resume: Page["resume"];
  readonly takesText: Page["takesText"];
  readonly #pages: Pages;
  readonly #list: ListOptions;
  readonly #search: Input | undefined;
  /** The selected row. Its key finds it as other rows come and go, and its index serves once it has gone itself. */
  #cursor: { key?: string; index: number };
  /** Until the first key the cursor stays on top, also when rows that need action arrive above it. */
  #isTouched: boolean;
  #asking: string | undefined;
  #firstLine = 0;
  #height = 1;
  #overflows = false;

  constructor(pages: Pages, list: ListOptions) {
    this.#pages = pages;
    this.#list = list;
    this.resume = list.resume;
    this.takesText = list.searchable;
    this.#search = list.searchable ? searchInput(pages.theme) : undefined;
    this.#cursor = { key: list.start && keyOf({}, { label: list.start }), index: 0 };
    this.#isTouched = list.start !== undefined;
  }

  frame(width: number, height: number): Frame {
    const { theme } = this.#pages;
    const sections = this.#sections();
    const { item, index } = this.#locate(sections);
    const position = theme.fg("muted", `(${index + 1}/${sections.flatMap(({ rows }) => rows).length})`);
    const question = item?.key === this.#asking ? item?.action?.question : undefined;
    const about = height >= ABOUT_FROM_ROWS && item?.about ? theme.fg("muted", printable(item.about)) : "";
    const notice = question ? theme.fg("warning", printable(question)) : about;
    return {
      header: [...this.#list.header(width - 2, height), ...(this.#search?.render(width - 2) ?? [])],
      body: (room) => this.#window(this.#lines(sections, item, width), item, room),
      notice: notice ? wrap(notice, width - 2) : [],
      hints: () =>
        question && item?.action
          ? askingHints(item.action)
          : [...(this.#overflows ? [position] : []), ...this.#hints(item)],
    };
  }

  handleInput(data: string): void {
    this.#isTouched = true;
    const { item } = this.#locate(this.#sections());
    const asking = item !== undefined && item.key === this.#asking;
    const step = listStep(data, this.#height);
    this.#asking = undefined;
    if (pressed(data, "confirm")) {
      if (item?.action?.question && !asking) this.#asking = item.key;
      else item?.action?.run();
    } else if (pressed(data, "cancel")) {
      if (asking) return;
      if (this.#search?.getValue()) this.#search.setValue("");
      else this.#pages.back();
    } else if (step) this.scroll(step);
    else if (item?.toggle && matchesKey(data, "space")) item.toggle();
    else if (this.#search) {
      const before = this.#search.getValue();
      this.#search.handleInput(data);
      if (this.#search.getValue() !== before) this.#cursor = { index: 0 };
    }
  }

  scroll(rows: number): void {
    this.#isTouched = true;
    this.#asking = undefined;
    this.#cursor = { index: Math.max(0, this.#locate(this.#sections()).index + rows) };
    this.#locate(this.#sections());
  }

  #sections(): Section[] {
    const term = this.#search?.getValue();
    const sections = this.#list.sections();
    if (!term) return sections;
    return sections.map((section) => ({ ...section, rows: fuzzyFilter(section.rows, term, ({ label }) => label) }));
  }

  #locate(sections: Section[]): { item: KeyedRow | undefined; index: number } {
    const items = sections.flatMap((section) => section.rows.map((row) => ({ ...row, key: keyOf(section, row) })));
    const found = this.#isTouched ? items.findIndex(({ key }) => key === this.#cursor.key) : 0;
    const index = found >= 0 ? found : Math.max(0, Math.min(this.#cursor.index, items.length - 1));
    this.#cursor = { key: items[index]?.key, index };
    return { item: items[index], index };
  }

  #lines(sections: Section[], current: KeyedRow | undefined, width: number): ListLine[] {
    const { theme } = this.#pages;
    if (!current && this.#search) return [{ text: clip(theme.fg("muted", "   No match"), width) }];
    const labelOf = ({ label, checked }: Row) =>
      (checked === undefined ? "" : checked ? "[x] " : "[ ] ") + printableLine(label);
    return sections.flatMap((section, index) => {
      const valued = section.rows.filter(({ value }) => value);
      const labelWidth = Math.min(widest(valued.map(labelOf)), Math.floor(width / 2));
      const rows = section.rows.map((row) => {
        const key = keyOf(section, row);
        const label = row.value ? column(labelOf(row), labelWidth) : labelOf(row);
        const lead = key === current?.key ? theme.fg("accent", `→ ${label}`) : `  ${label}`;
        return { key, text: clip(` ${lead}${row.value ? `  ${row.value}` : ""}`, width - 1) };
      });
      const title = section.title
        ? [{ text: clip(` ${theme.bold(section.title)}`, width), pinned: section.pinned }]
        : [];
      return [...(index > 0 ? [{ text: "" }] : []), ...title, ...rows];
    });
  }

  #window(lines: ListLine[], current: KeyedRow | undefined, room: number): string[] {
    const pinned = lines.findIndex((line) => line.pinned);
    const cursor = Math.max(
      0,
      lines.findIndex(({ key }) => key === current?.key),
    );
    const slide = (height: number) => {
      // Moving up to a section's first row brings its title along.
      const above = windowStart(this.#firstLine, Math.max(0, cursor - 1), height, lines.length);
      return windowStart(above, cursor, height, lines.length);
    };
    const start = slide(room);
    const needsPin = pinned >= 0 && room > 1 && (pinned < start || pinned >= start + room);
    this.#height = needsPin ? room - 1 : room;
    this.#firstLine = needsPin ? slide(this.#height) : start;
    this.#overflows = lines.length > room;
    const shown = lines.slice(this.#firstLine, this.#firstLine + this.#height);
    // A title with none of its rows would pass for the heading of the pinned line.
    if (needsPin && pinned > start && !shown.at(-1)?.key) shown[shown.length - 1] = { text: "" };
    if (needsPin) shown.splice(pinned < start ? 0 : shown.length, 0, lines[pinned]);
    return shown.map(({ text }) => text);
  }

  #hints(item: KeyedRow | undefined): string[] {
    const verb = item?.action?.verb;
    return [
      ...(item?.toggle ? [rawKeyHint("space", "toggle")] : []),
      ...(verb ? [hint("confirm", verb)] : []),
      arrowsHint("move"),
      hint("cancel", this.#search?.getValue() ? "clear search" : (this.#list.leave ?? "back")),
    ];
  }
}
