// A child's conversation: where it is kept between sessions, and what the screens may see of it.
import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { AgentToolResult } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  type AgentSessionEvent,
  type CustomEntry,
  type FileEntry,
  type MessageRenderer,
  type SessionEntry,
  SessionManager,
  type ToolRenderers,
} from "@earendil-works/pi-coding-agent";
import { CrewError } from "../contract/errors.ts";
import type { Usage } from "../contract/results.ts";
import type { Conversation } from "../crew/child-port.ts";
import { makePrivateFolder, messageOf, writeWhole } from "../engine/startup.ts";
import { type RecordedStep, stepsIn } from "./child-steps.ts";
import { usageOf } from "./internals.ts";

/** The type of a message from the parent that a child received between two steps. Its content is the text. */
export const PARENT_MESSAGE = "crews-parent-message";
/** The type of the entry that ends what a fork inherited. */
const FORK_POINT = "crews-fork-point";
/** The type of the entry that begins a run. Its data is `{ run }`. */
const RUN_START = "crews-run-start";

/** The type of the entry that follows the step to which the conversation was rewound. */
const REWOUND = "crews-rewound";

const fileIn = (folder: string): string => join(folder, "conversation.jsonl");

/** What Pi's row for a tool call shows before the call is recorded. `startedAt` is in milliseconds since 1970. */
type StepCall = {
  startedAt: number;
  partial?: AgentToolResult<unknown>;
  /** Held here until Pi records it, which for parallel calls is when the last of them has ended. */
  result?: AgentToolResult<unknown> & { isError: boolean; durationMs?: number };
};

/** What the conversations of one parent session share. */
export type ConversationCache = {
  /** The conversations by folder, or undefined when they are kept in files. */
  inMemory: Map<string, FileEntry[]> | undefined;
  /** One renderer for each tool name, and not for each child, since each keeps the extension that made it in memory. */
  toolRenderers: Map<string, ToolRenderers>;
  messageRenderers: Map<string, MessageRenderer>;
};

export type ConversationWatch = Pick<
  PiConversation,
  "sessionManager" | "inherited" | "session" | "stepCalls" | "toolRenderers" | "messageRenderer" | "subscribe"
>;

export const watchConversation = (conversation: Conversation): ConversationWatch => conversation as PiConversation;

export class PiConversation implements Conversation {
  readonly folder: string;
  readonly #file: string;
  readonly #cache: ConversationCache;
  readonly #listeners = new Set<() => void>();
  readonly #stepCalls = new Map<string, StepCall>();
  #forking: Promise<void> | undefined;
  #session: AgentSession | undefined;
  /** A closed conversation is in memory only while a screen holds it. */
  #shown: WeakRef<SessionManager> | undefined;
  #inherited: number | undefined;

  constructor(folder: string, cache: ConversationCache) {
    this.folder = folder;
    this.#file = fileIn(folder);
    this.#cache = cache;
  }

  /** Starts from the parent's branch. It is saved at once, so that a child that waits in line survives a restart. */
  inherit(branch: SessionEntry[], cwd: string): void {
    // The last assistant message is the delegation itself, which the child would see answered by "No result provided".
    const delegation = branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "assistant");
    const fork = SessionManager.inMemory(cwd, undefined, delegation < 0 ? branch : branch.slice(0, delegation));
    fork.appendCustomEntry(FORK_POINT);
    if (this.#cache.inMemory) {
      this.#cache.inMemory.set(this.folder, structuredClone(fileEntries(fork)));
      return;
    }
    const lines = fileEntries(fork).map((entry) => `${JSON.stringify(entry)}\n`);
    this.#forking = writeWhole(this.#file, lines.join(""));
    // `load` reports the failure.
    this.#forking.catch(() => {});
  }

  /** Reads the conversation for a new session that works in `cwd`. */
  async load(cwd: string): Promise<SessionManager> {
    try {
      await this.#forking;
      if (!this.#cache.inMemory) await makePrivateFolder(this.folder);
      return this.#read(cwd);
    } catch (cause) {
      const message = `Cannot open the child's conversation: ${messageOf(cause)}. Spawn a new child to go on.`;
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "conversation-unreadable", message, cause });
    }
  }

  #read(cwd?: string): SessionManager {
    if (!this.#cache.inMemory) return SessionManager.open(this.#file, this.folder, cwd);
    const entries = this.#cache.inMemory.get(this.folder) ?? [];
    return SessionManager.inMemory(cwd ?? entries.find((entry) => entry.type === "session")?.cwd, {}, [...entries]);
  }

  opened(session: AgentSession, run: number): void {
    session.sessionManager.appendCustomEntry(RUN_START, { run });
    this.#session = session;
    this.#shown = undefined;
    session.subscribe((event) => {
      this.#follow(event, session);
      this.#changed();
    });
    this.#changed();
  }

  /** Notes that the session has ended. Call it before the session is disposed of, which empties it. */
  closed(session: AgentSession): void {
    this.#cache.inMemory?.set(this.folder, fileEntries(session.sessionManager));
    this.#session = undefined;
    this.#stepCalls.clear();
    this.#changed();
  }

  #follow(event: AgentSessionEvent, session: AgentSession): void {
    if (event.type === "tool_execution_start") {
      this.#stepCalls.set(event.toolCallId, { startedAt: Date.now() });
      this.#keepToolRenderers(event.toolName, session);
    } else if (event.type === "tool_execution_update") {
      const call = this.#stepCalls.get(event.toolCallId);
      if (call) call.partial = event.partialResult;
    } else if (event.type === "tool_execution_end") {
      const call = this.#stepCalls.get(event.toolCallId);
      if (call) call.result = { ...event.result, isError: event.isError, durationMs: event.durationMs };
    } else if (event.type === "turn_end") {
      this.#stepCalls.clear();
    } else if (event.type === "message_end" && event.message.role === "custom") {
      this.#keepMessageRenderer(event.message.customType, session);
    } else if (event.type === "entry_appended" && event.entry.type === "custom_message") {
      this.#keepMessageRenderer(event.entry.customType, session);
    }
  }

  #keepToolRenderers(name: string, session: AgentSession): void {
    const found = session.extensionRunner.resolveToolRenderers(name, () => session.getToolDefinition(name));
    if (!found) return;
    const { renderShell, renderCall, renderResult } = found;
    this.#cache.toolRenderers.set(name, { renderShell, renderCall, renderResult });
  }

  #keepMessageRenderer(customType: string, session: AgentSession): void {
    const found = session.extensionRunner.getMessageRenderer(customType);
    if (found) this.#cache.messageRenderers.set(customType, found);
  }

  #changed(): void {
    for (const listener of this.#listeners) listener();
  }

  /** The conversation's entries, or undefined while nothing is recorded. Throws if the file is damaged. */
  sessionManager(): SessionManager | undefined {
    const loaded = this.#session?.sessionManager ?? this.#shown?.deref();
    if (loaded) return loaded;
    if (!(this.#cache.inMemory?.has(this.folder) ?? existsSync(this.#file))) return undefined;
    const recorded = this.#read();
    this.#shown = new WeakRef(recorded);
    return recorded;
  }

  /** How many of the first entries came from the parent. */
  inherited(): number {
    if (this.#inherited === undefined) {
      const recorded = this.sessionManager();
      this.#inherited = recorded && inheritedCount(recorded);
    }
    return this.#inherited ?? 0;
  }

  /** Whether a prompt has ever reached the child. */
  hasBegun(): boolean {
    const own = this.sessionManager()?.getEntries().slice(this.inherited()) ?? [];
    return own.some((entry) => entry.type === "message" && entry.message.role === "user");
  }

  steps(): RecordedStep[] {
    const branch = this.sessionManager()?.getBranch() ?? [];
    const own = branch.slice(branch.findLastIndex((entry) => isCustom(entry, FORK_POINT)) + 1);
    return stepsIn(own, (entry) => (isCustom(entry, RUN_START) ? (entry.data as { run: number }).run : undefined));
  }

  /** The later entries stay in the file as a branch of Pi's session tree, with what they cost. */
  rewindTo(step: string): void {
    const { lastEntry } = this.steps().find(({ id }) => id === step) ?? {};
    if (!lastEntry) {
      const message = `The conversation in ${this.folder} no longer has the step that its worktree was rewound to. Spawn a new child to go on.`;
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "conversation-unreadable", message });
    }
    const manager = this.#read();
    manager.branch(lastEntry);
    // Pi goes on from a file's last entry.
    manager.appendCustomEntry(REWOUND);
    this.#cache.inMemory?.set(this.folder, fileEntries(manager));
    this.#shown = undefined;
    this.#changed();
  }

  recordedRun(run: number): { text: string; usage: Usage } {
    const entries = this.#entriesOf(run);
    const texts = entries.map((entry) =>
      entry.type === "message" && entry.message.role === "assistant" ? contentText(entry.message.content) : "",
    );
    return { text: texts.findLast((text) => text.trim()) ?? "", usage: usageOf(entries) };
  }

  #entriesOf(run: number): SessionEntry[] {
    try {
      const entries = this.sessionManager()?.getEntries() ?? [];
      const start = entries.findLast((entry) => isCustom(entry, RUN_START));
      return start && isDeepStrictEqual(start.data, { run }) ? entries.slice(entries.indexOf(start)) : [];
    } catch {
      // The damage is reported when the child is continued.
      return [];
    }
  }

  session(): AgentSession | undefined {
    return this.#session;
  }

  /** The calls of the step in progress, by id, whether they still run or have ended. */
  stepCalls(): ReadonlyMap<string, Readonly<StepCall>> {
    return this.#stepCalls;
  }

  toolRenderers(name: string): ToolRenderers | undefined {
    return this.#cache.toolRenderers.get(name);
  }

  messageRenderer(customType: string): MessageRenderer | undefined {
    return this.#cache.messageRenderers.get(customType);
  }

  /** Calls the listener for each event of a session, and when one opens or closes. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

/** How many of a conversation's first entries came from the parent. It is 0 unless the child is a fork. */
export function inheritedCount(manager: SessionManager): number {
  return manager.getEntries().findLastIndex((entry) => isCustom(entry, FORK_POINT)) + 1;
}

/** The first prompt of the conversation in `folder`, if it can be read. It only reads, so any session may own the file. */
export async function recordedTask(folder: string): Promise<string | undefined> {
  const file = await open(fileIn(folder)).catch(() => undefined);
  try {
    let isOwn = false;
    for await (const line of file?.readLines() ?? []) {
      const entry: FileEntry = JSON.parse(line);
      if (isOwn && entry.type === "message" && entry.message.role === "user") return contentText(entry.message.content);
      isOwn ||= isCustom(entry, RUN_START);
    }
  } catch {
    // The damage is reported when the child is continued.
  } finally {
    await file?.close();
  }
  return undefined;
}

/** These entries without those that a rewind has dropped. */
export function withoutRewound(entries: SessionEntry[], manager: SessionManager): SessionEntry[] {
  if (!entries.some((entry) => isCustom(entry, REWOUND))) return entries;
  const branch = new Set(manager.getBranch().map(({ id }) => id));
  return entries.filter(({ id }) => branch.has(id));
}

const isCustom = (entry: FileEntry, type: string): entry is CustomEntry =>
  entry.type === "custom" && entry.customType === type;

function fileEntries(manager: SessionManager): FileEntry[] {
  const header = manager.getHeader();
  return [...(header ? [header] : []), ...manager.getEntries()];
}
