// Pi's footer for a child, whether its session is open or not, made from its recorded conversation.
import { homedir } from "node:os";
import { sep } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
  type ContextUsage,
  calculateContextTokens,
  estimateTokens,
  getLastAssistantUsage,
  type ModelRegistry,
  type SessionEntry,
  type SessionManager,
  sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { type Component, visibleWidth } from "@earendil-works/pi-tui";
import { printableLine, printablePath } from "../text/terminal.ts";
import { type FooterSession, footerOn } from "./internals.ts";

type FooterSource = {
  sessionManager: SessionManager;
  /** How many leading entries a fork took from the parent. They fill its context, and are not its cost. */
  inherited: number;
  registry: ModelRegistry;
  autoCompact: boolean;
  branch(): string | null;
};

export function childFooter({ sessionManager, inherited, registry, autoCompact, branch }: FooterSource): Component {
  const entries = sessionManager.getEntries();
  const chosen = entries.findLast((entry) => entry.type === "model_change");
  const model = chosen && registry.find(chosen.provider, chosen.modelId);
  const shown = model ?? (chosen && ({ provider: chosen.provider, id: printableLine(chosen.modelId) } as Model<Api>));
  const thinkingLevel = entries.findLast((entry) => entry.type === "thinking_level_change")?.thinkingLevel;
  let roomForFolder = 0;
  const standIn: FooterSession = {
    state: { model: shown, thinkingLevel },
    model: shown,
    sessionManager: {
      getEntries: () => sessionManager.getEntries().slice(inherited),
      getEntryCount: () => sessionManager.getEntryCount(),
      getSessionId: () => sessionManager.getSessionId(),
      getLeafId: () => sessionManager.getLeafId(),
      getCwd: () => elided(printablePath(sessionManager.getCwd()), roomForFolder),
      getSessionName: () => undefined,
    },
    getContextUsage: () => model && contextUsage(sessionManager.getEntries(), model.contextWindow),
    // A child has no login of its own, so the parent's decides whether the cost is marked as a subscription's.
    modelRuntime: {
      isUsingSubscription: (provider: string) =>
        model !== undefined &&
        registry.isUsingOAuth(model) &&
        registry.getProvider(provider)?.auth.oauth?.isSubscription === true,
    },
  };
  const providers = new Set(registry.getAvailable().map(({ provider }) => provider)).size;
  const data = {
    getGitBranch: branch,
    getExtensionStatuses: () => new Map(),
    getAvailableProviderCount: () => providers,
    onBranchChange: () => () => {},
  };
  const footer = footerOn(standIn, data, autoCompact);
  return {
    render(width) {
      const name = branch();
      roomForFolder = width - (name ? visibleWidth(` (${name})`) : 0);
      return footer.render(width);
    },
    invalidate: () => footer.invalidate(),
  };
}

/** Shortens a path from its longest parts. Pi would cut its end, which names the child, and the branch after it. */
function elided(folder: string, width: number): string {
  // Pi shows the home folder as "~".
  const home = folder.startsWith(homedir() + sep) ? homedir() : "";
  const parts = folder.slice(home.length).split(sep);
  for (const part of parts.slice(0, -2).toSorted((a, b) => b.length - a.length)) {
    if (part.length <= 1 || visibleWidth((home && "~") + parts.join(sep)) <= width) break;
    parts[parts.indexOf(part)] = "…";
  }
  return home + parts.join(sep);
}

/** How full the context is: the last request's count, plus an estimate of what followed. A compaction leaves it unknown. */
function contextUsage(entries: SessionEntry[], contextWindow: number): ContextUsage {
  let tokens = 0;
  for (const entry of entries.toReversed()) {
    if (entry.type === "compaction") return { tokens: null, contextWindow, percent: null };
    const counted = getLastAssistantUsage([entry]);
    if (counted) {
      tokens += calculateContextTokens(counted);
      break;
    }
    for (const message of sessionEntryToContextMessages(entry)) tokens += estimateTokens(message);
  }
  return { tokens, contextWindow, percent: (100 * tokens) / contextWindow };
}
