// Children as ordinary Pi sessions in this process.
import type { ExtensionAPI, ExtensionContext, FileEntry } from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import { CrewError } from "../contract/errors.ts";
import type { ChildHost, ChildSpec } from "../crew/child-port.ts";
import { type Clock, messageOf, processWide, systemClock } from "../engine/startup.ts";
import { PiChildSession } from "./child-session.ts";
import { type ConversationCache, PiConversation } from "./conversation.ts";
import { resolveModel } from "./models.ts";
import { Descendants } from "./processes.ts";

/** `projectTrusted` must be a decision that the user made, not Pi's default for a project with nothing to ask about. */
type HostOptions = { projectTrusted: boolean; clock?: Clock };

const oneAtATime = () => new PQueue({ concurrency: 1 });

/** Opens the children of one parent session. It holds nothing open itself, so only their sessions need closing. */
export function createChildHost(
  pi: ExtensionAPI,
  getContext: () => ExtensionContext,
  { projectTrusted, clock = systemClock }: HostOptions,
): ChildHost {
  const parent = { pi, cwd: getContext().cwd, projectTrusted };
  const services = { parent, getContext, clock, dialogQueue: oneAtATime(), loadingQueue: oneAtATime() };
  const cache: ConversationCache = {
    inMemory: memoryOf(getContext()),
    toolRenderers: new Map(),
    messageRenderers: new Map(),
  };

  return {
    conversation(folder, start) {
      const conversation = new PiConversation(folder, cache);
      if (start === "fork") conversation.inherit(getContext().sessionManager.getBranch(), parent.cwd);
      return conversation;
    },

    recordedRun: (conversation, run) => (conversation as PiConversation).recordedRun(run),

    endLostProcesses: ({ folder }) => Descendants.endAfterCrash(folder),

    async open(spec, hooks, signal) {
      const child = new PiChildSession(services, spec, hooks);
      try {
        await child.start(modelOf(spec, getContext()), signal);
        return child;
      } catch (cause) {
        await child.close();
        if (cause instanceof CrewError) throw cause;
        const message = `Pi could not open a session for ${spec.name}: ${messageOf(cause)}`;
        throw new CrewError({ code: "EXECUTION_FAILED", reason: "session-not-opened", message, cause });
      }
    },
  };
}

/** Where the conversations of an unsaved parent's children are kept. Like that parent, they outlive `/reload`. */
function memoryOf({ sessionManager }: ExtensionContext): ConversationCache["inMemory"] {
  if (sessionManager.getSessionFile() !== undefined) return undefined;
  const byParent = processWide("conversations", () => new WeakMap<object, Map<string, FileEntry[]>>());
  const conversations = byParent.get(sessionManager) ?? new Map();
  byParent.set(sessionManager, conversations);
  return conversations;
}

/** The child's model, checked again because a login or a model can go between its admission and a later run. */
function modelOf({ model: { provider, id }, thinkingLevel }: ChildSpec, { modelRegistry }: ExtensionContext) {
  const model = modelRegistry.find(provider, id);
  if (!model) {
    const message = `Pi no longer has the child's model, ${provider}/${id}. Restore it, or spawn a new child.`;
    throw new CrewError({ code: "MODEL_NOT_FOUND", reason: "model-gone", message });
  }
  resolveModel({ thinkingLevel }, { modelRegistry, model, thinkingLevel });
  return model;
}
