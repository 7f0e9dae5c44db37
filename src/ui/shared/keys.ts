import { keyText, rawKeyHint } from "@earendil-works/pi-coding-agent";
import {
  decodePrintableKey,
  getKeybindings,
  isKeyRepeat,
  type Keybinding,
  type KeyId,
  matchesKey,
} from "@earendil-works/pi-tui";

type KeyAction = { bindings: Keybinding[]; always?: KeyId[] };

/** Each action follows Pi's key settings. The `always` keys work beside those. */
const ACTIONS = {
  up: { bindings: ["tui.select.up"] },
  down: { bindings: ["tui.select.down"] },
  confirm: { bindings: ["tui.select.confirm"] },
  cancel: { bindings: ["tui.select.cancel"] },
  expand: { bindings: ["app.tools.expand"] },
  listPageUp: { bindings: ["tui.select.pageUp"] },
  listPageDown: { bindings: ["tui.select.pageDown"] },
  pageUp: { bindings: ["tui.altScreen.pageUp", "tui.select.pageUp"], always: ["b", "shift+b"] },
  pageDown: { bindings: ["tui.altScreen.pageDown", "tui.select.pageDown"], always: ["space"] },
  top: { bindings: ["tui.altScreen.top"], always: ["g", "home"] },
  bottom: { bindings: ["tui.altScreen.bottom"], always: ["shift+g", "end"] },
} satisfies Record<string, KeyAction>;

export function pressed(data: string, action: keyof typeof ACTIONS): boolean {
  const { bindings, always = [] }: KeyAction = ACTIONS[action];
  return bindings.some((id) => getKeybindings().matches(data, id)) || always.some((key) => matchesKey(data, key));
}

/** How many rows the key moves the cursor of a list that shows `height` of them. Up is negative. */
export function listStep(data: string, height: number): number {
  if (pressed(data, "up")) return -1;
  if (pressed(data, "down")) return 1;
  if (pressed(data, "listPageUp")) return -height;
  return pressed(data, "listPageDown") ? height : 0;
}

/** Whether the input is a typed character or a paste. */
export function isText(data: string): boolean {
  return data.startsWith("\x1b[200~") || /^\P{Cc}/u.test(data) || decodePrintableKey(data) !== undefined;
}

/** Whether the key is an arrow, Esc or one that moves through a list. */
export function isNavigation(data: string): boolean {
  return listStep(data, 1) !== 0 || pressed(data, "cancel") || matchesKey(data, "left") || matchesKey(data, "right");
}

/** A held Enter must not also answer the question that it raises. Only the kitty protocol can tell. */
export const isHeldEnter = (data: string): boolean => isKeyRepeat(data) && pressed(data, "confirm");

/** The first key that is set for the action. */
export function keyName(action: keyof typeof ACTIONS): string {
  return keyText(ACTIONS[action].bindings[0]).replace(/(?<=[^+])\/.*/, "");
}

export function hint(action: keyof typeof ACTIONS, description: string): string {
  return rawKeyHint(keyName(action), description);
}

export function arrowsHint(description: string): string {
  const keys = `${keyName("up")}/${keyName("down")}`;
  return rawKeyHint(keys === "up/down" ? "↑↓" : keys, description);
}
