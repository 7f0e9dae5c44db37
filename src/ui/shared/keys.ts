import { keyText, rawKeyHint } from "@earendil-works/pi-coding-agent";
import { getKeybindings, isKeyRepeat, type Keybinding, type KeyId, matchesKey } from "@earendil-works/pi-tui";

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
