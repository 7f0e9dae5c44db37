// The crew's records in the parent's session file.
import type { ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import * as v from "valibot";
import { type Message, NEWS_MESSAGE, type News, type Result, USER_ACTION_MESSAGE } from "../contract/results.ts";
import { recordSchema } from "../crew/record-schema.ts";
import type { CrewRecord, History, UserAction } from "../crew/records.ts";
import { messageOf } from "../engine/startup.ts";
import { isOwnRecord, RECORD_ENTRY, tell } from "./parent-session.ts";

const VERSION = 2;
/** Version 2 only adds to version 1, so one reader serves both. */
const READABLE: unknown[] = [1, VERSION];

export function journalIn(pi: ExtensionAPI, ctx: ExtensionContext): (record: CrewRecord) => void {
  const session = ctx.sessionManager.getSessionId();
  return (record) => {
    try {
      pi.appendEntry(RECORD_ENTRY, { version: VERSION, session, ...record });
    } catch (error) {
      tell(
        ctx,
        `Cannot record ${record.name} in the session, so reopening may not bring it back: ${messageOf(error)}`,
        "warning",
      );
    }
  };
}

/**
 * The crew's records, and the news that the parent never received. It reads every branch, since children outlast a
 * move with `/tree`. A child with a bad record is left out as a whole.
 */
export function readHistory(ctx: ExtensionContext): History & { untold: UserAction[]; warnings: string[] } {
  const records: CrewRecord[] = [];
  const results = new Map<string, Result>();
  const messages: Message[] = [];
  const untold = new Map<unknown, UserAction>();
  const unreadable = new Map<string, string>();

  for (const entry of ctx.sessionManager.getEntries()) {
    // News counts as received only if the session holds it, which stays true however Pi ended.
    const received = newsIn(entry);
    for (const result of listOf(received?.results)) results.delete(keyOf(result));
    for (const message of listOf(received?.messages)) {
      const index = messages.findIndex((said) => keyOf(said) === keyOf(message) && said.text === message.text);
      if (index >= 0) messages.splice(index, 1);
    }
    if (entry.type === "custom_message" && entry.customType === USER_ACTION_MESSAGE) {
      untold.delete((entry.details as Partial<UserAction> | undefined)?.id);
    }
    if (!isOwnRecord(entry, ctx)) continue;

    const { version, name } = (entry.data ?? {}) as { version?: unknown; name?: unknown };
    if (!READABLE.includes(version) || !v.is(recordSchema, entry.data)) {
      const who = typeof name === "string" ? name : "a child";
      unreadable.set(who, unreadableWarning(who, version));
      continue;
    }
    records.push(entry.data);
    if (entry.data.kind === "ended") results.set(keyOf(entry.data.result), entry.data.result);
    if (entry.data.kind === "said") messages.push(entry.data.message);
    if (entry.data.kind === "acted") untold.set(entry.data.id, entry.data);
  }

  const readable = <T extends { name: string }>(items: T[]) => items.filter(({ name }) => !unreadable.has(name));
  return {
    records: readable(records),
    undelivered: { results: readable([...results.values()]), messages: readable(messages) },
    untold: [...untold.values()],
    warnings: [...unreadable.values()],
  };
}

function newsIn(entry: SessionEntry): Partial<News> | undefined {
  if (entry.type === "custom_message" && entry.customType === NEWS_MESSAGE) return entry.details as News;
  if (entry.type !== "message" || entry.message.role !== "toolResult") return undefined;
  const { toolName, details } = entry.message;
  return toolName === "spawn_agent" || toolName === "wait_agent" ? (details as Partial<News>) : undefined;
}

const keyOf = ({ name, run }: { name: string; run: number }): string => `${name}/${run}`;

/** A list from a tool's details, which another extension may have changed into anything. */
const listOf = <T>(items: T[] | undefined): T[] => (Array.isArray(items) ? items.filter(Boolean) : []);

function unreadableWarning(who: string, version: unknown): string {
  const why =
    typeof version === "number" && !READABLE.includes(version)
      ? `has version ${version}, and this pi-crews reads versions up to ${VERSION}. Update pi-crews`
      : "is damaged. Restore the session file from a copy";
  return `A record of ${who} in this session ${why} to get that child back. Its files are untouched.`;
}
