// A child's prompts for the user, shown on the parent's screen under its name. It can change nothing else there.
import {
  ExtensionEditorComponent,
  type ExtensionUIContext,
  type ExtensionUIDialogOptions,
} from "@earendil-works/pi-coding-agent";
import { truncateToWidth } from "@earendil-works/pi-tui";
import type PQueue from "p-queue";
import type { ChildEvent } from "../crew/child-port.ts";
import { addHeading } from "./internals.ts";

type DialogOptions = {
  name: string;
  parent: () => ExtensionUIContext;
  notify: ExtensionUIContext["notify"];
  /** Shows all children's dialogs one at a time. Pi stacks them, so an Enter meant for one could approve another. */
  queue: PQueue;
  inTerminal: boolean;
  externalEditor: () => string | undefined;
  /** The signal that stops the step in progress. It closes the dialog too, or Pi could not abort the step. */
  signal: () => AbortSignal;
  onEvent: (event: ChildEvent) => void;
};

/** The UI for a child's extensions: Pi's `silent` one, with working dialogs. Pi spreads it, so it is a plain object. */
export function childDialogs(silent: ExtensionUIContext, options: DialogOptions): ExtensionUIContext {
  const { name, parent, queue, onEvent } = options;
  const tagged = (text: string) => `[${name}] ${text}`;
  let waiting = 0;
  let componentShown = false;

  async function queued<T>(show: (signal: AbortSignal) => Promise<T>, own?: AbortSignal): Promise<T | undefined> {
    const signal = own ? AbortSignal.any([own, options.signal()]) : options.signal();
    if (signal.aborted) return undefined;
    if (waiting++ === 0) onEvent({ kind: "approval-started" });
    try {
      return await queue.add(() => show(signal), { signal });
    } catch (error) {
      if (signal.aborted) return undefined;
      throw error;
    } finally {
      if (--waiting === 0) onEvent({ kind: "approval-ended" });
    }
  }

  function dialog<T>(show: (given: ExtensionUIDialogOptions) => Promise<T>, given?: ExtensionUIDialogOptions) {
    const open = (signal: AbortSignal) => show({ ...given, signal });
    // A component that opens a dialog is at the head of the queue already, so the dialog would wait for it forever.
    return componentShown ? open(options.signal()) : queued(open, given?.signal);
  }

  const custom: ExtensionUIContext["custom"] = (factory, customOptions) =>
    queued(async (signal) => {
      let close = () => {};
      const withName: typeof factory = async (tui, theme, keys, done) => {
        close = () => done(undefined as never);
        signal.addEventListener("abort", close);
        const component = await factory(tui, theme, keys, done);
        addHeading(component, (width) => truncateToWidth(theme.fg("accent", `[${name}]`), width));
        return component;
      };
      componentShown = true;
      try {
        return await parent().custom(withName, customOptions);
      } finally {
        componentShown = false;
        signal.removeEventListener("abort", close);
      }
    }) as Promise<never>;

  /** Pi's own editor dialog takes no signal, so in the terminal its component is shown in one that can be closed. */
  const editor: ExtensionUIContext["editor"] = (title, prefill) => {
    if (!options.inTerminal || componentShown) return dialog(() => parent().editor(tagged(title), prefill));
    return custom<string | undefined>((tui, _theme, keys, done) => {
      const cancel = () => done(undefined);
      return new ExtensionEditorComponent(tui, keys, title, prefill, done, cancel, undefined, options.externalEditor());
    });
  };

  return {
    ...silent,
    select: (title, choices, given) => dialog((rest) => parent().select(tagged(title), choices, rest), given),
    confirm: async (title, message, given) =>
      (await dialog((rest) => parent().confirm(tagged(title), message, rest), given)) ?? false,
    input: (title, placeholder, given) => dialog((rest) => parent().input(tagged(title), placeholder, rest), given),
    editor,
    custom,
    notify: options.notify,
  };
}
