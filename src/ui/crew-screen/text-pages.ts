// Pages for typing a text, and for reading one before deciding.
import { ExtensionEditorComponent, keyHint } from "@earendil-works/pi-coding-agent";
import { Input } from "@earendil-works/pi-tui";
import { messageOf } from "../../engine/startup.ts";
import { editingArea } from "../../pi/internals.ts";
import { printable } from "../../text/terminal.ts";
import { titleLine } from "../shared/frame.ts";
import { hint, pressed } from "../shared/keys.ts";
import { wrap } from "../shared/layout.ts";
import { Pager } from "../shared/pager.ts";
import { type Action, askingHints, type Page, type Pages, textBlocks } from "./pages.ts";

type TextField = { title: string; value?: string; submit(text: string): unknown };
type LineField = TextField & { about: string; verb: string; problem?(text: string): string | undefined };

/** The editor draws a rule above and below its text, and one line under those. */
const ROWS_AROUND_EDITOR = 3;

/** Submits the text if the user changed it. The field shows control characters escaped, which must not be saved so. */
function submitChange(pages: Pages, { value, submit }: TextField, text: string): void {
  if (value !== undefined && text === printable(value)) pages.back();
  else submit(text);
}

export function inputPage(pages: Pages, field: LineField): Page {
  const { theme } = pages;
  const input = Object.assign(new Input(), { focused: true });
  // As a paste, because `setValue` leaves the cursor at the start in Pi 1.6.
  input.handleInput(`\x1b[200~${printable(field.value ?? "")}\x1b[201~`);
  let problem: string | undefined;
  return {
    takesText: true,
    frame: (width) => ({
      header: [titleLine(theme, field.title)],
      body: () => [
        ...input.render(width - 2).map((line) => ` ${line}`),
        ...wrap(problem ? theme.fg("error", printable(problem)) : theme.fg("muted", field.about), width - 1, " "),
      ],
      hints: () => [...(problem ? [] : [hint("confirm", field.verb)]), hint("cancel", "back")],
    }),
    handleInput(data) {
      if (pressed(data, "cancel")) return pages.back();
      const confirmed = pressed(data, "confirm");
      if (!confirmed) input.handleInput(data);
      const text = input.getValue().trim();
      try {
        problem = confirmed || text !== "" ? field.problem?.(text) : undefined;
      } catch (error) {
        // Checking a name reads folders, and a key handler that throws ends Pi.
        problem = messageOf(error);
      }
      if (confirmed && !problem) submitChange(pages, field, text);
    },
  };
}

export function editorPage(pages: Pages, field: TextField, externalEditor: string): Page {
  const { tui, keybindings, theme } = pages.screen;
  const open = (text: string): ExtensionEditorComponent => {
    const onSubmit = (typed: string) => {
      // Submitting empties the editor, and the text is still needed if it cannot be saved.
      editor = open(typed);
      submitChange(pages, field, typed);
    };
    const made = new ExtensionEditorComponent(
      tui,
      keybindings,
      "",
      text,
      onSubmit,
      () => pages.back(),
      { paddingX: 1 },
      externalEditor,
    );
    return Object.assign(made, { focused: true });
  };
  let editor = open(printable(field.value ?? ""));
  return {
    takesText: true,
    frame: (width) => ({
      header: [titleLine(theme, field.title)],
      unruled: true,
      body: (room) => editingArea(editor, tui, room - ROWS_AROUND_EDITOR).flatMap((part) => part.render(width)),
      hints: () => [
        keyHint("tui.input.submit", "save"),
        keyHint("app.editor.external", "external editor"),
        keyHint("tui.input.newLine", "newline"),
        hint("cancel", "back"),
      ],
    }),
    handleInput: (data) => editor.handleInput(data),
  };
}

/** A text to read, and one thing that Enter does about it. */
export function decisionPage(pages: Pages, title: string, text: string, action?: Action): Page {
  const pager = new Pager(pages.theme, title, textBlocks(text), () => pages.back());
  if (!action) return pager;
  let question: string | undefined;
  return {
    frame(width) {
      const frame = pager.frame(width);
      if (!question) return { ...frame, hints: () => [hint("confirm", action.verb), ...frame.hints()] };
      return {
        ...frame,
        notice: wrap(pages.theme.fg("warning", printable(question)), width - 2),
        hints: () => askingHints(action),
      };
    },
    handleInput(data) {
      const asked = question;
      question = undefined;
      if (!pressed(data, "confirm")) {
        if (!asked) pager.handleInput(data);
      } else if (action.question && !asked) question = action.question;
      else action.run();
    },
    scroll: (lines) => pager.scroll(lines),
  };
}
