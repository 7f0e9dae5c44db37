// Which model and thinking level a child would get, checked before anything starts.
import {
  type Api,
  clampThinkingLevel,
  getSupportedThinkingLevels,
  type Model,
  type ModelThinkingLevel,
} from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";
import { CrewError } from "../contract/errors.ts";
import type { ChildProfile } from "../crew/child-port.ts";
import { boundedList, quoted } from "../text/cut.ts";
import { isVirtualModel } from "./internals.ts";

type ParentModel = { modelRegistry: ModelRegistry; model: Model<Api> | undefined; thinkingLevel: string };
type Wanted = { model?: string; thinkingLevel?: string };

const LIST_BYTES = 300;

const fullName = (model: Model<Api>): string => `${model.provider}/${model.id}`;
const listed = (names: string[]): string => boundedList(names, LIST_BYTES, ", ");
const unavailable = (reason: string, message: string) => new CrewError({ code: "MODEL_UNAVAILABLE", reason, message });

export function resolveModel(wanted: Wanted, parent: ParentModel): Pick<ChildProfile, "model" | "thinkingLevel"> {
  const model = chooseModel(wanted.model, parent);
  if (!parent.modelRegistry.hasConfiguredAuth(model)) {
    const advice = `Choose another model, or have the user log in to ${model.provider} with /login.`;
    throw unavailable("no-auth", `There is no login or API key for ${fullName(model)}. ${advice}`);
  }

  // The main agent's level was chosen for its own model, so another model takes its nearest. A level that the agent
  // sets is refused if the model lacks it, where Pi would quietly change it.
  const thinkingLevel = wanted.thinkingLevel ?? clampThinkingLevel(model, parent.thinkingLevel as ModelThinkingLevel);
  const levels: string[] = getSupportedThinkingLevels(model);
  if (!levels.includes(thinkingLevel)) {
    const advice = `Choose another model, or set the agent's thinkingLevel to one of: ${levels.join(", ")}.`;
    throw unavailable(
      "thinking-level",
      `${fullName(model)} does not support thinking level "${thinkingLevel}". ${advice}`,
    );
  }
  return { model: { provider: model.provider, id: model.id }, thinkingLevel };
}

/** An agent's `model` as Pi's registry knows it, or the parent's. */
export function chooseModel(name: string | undefined, parent: Omit<ParentModel, "thinkingLevel">): Model<Api> {
  if (name === undefined) {
    if (parent.model) return parent.model;
    throw unavailable("no-model", "The main agent has no model. Choose one with /model, or set one for the agent.");
  }
  const model = lookUp(name, parent.modelRegistry);
  if (!isVirtualModel(model)) return model;
  throw unavailable("virtual", `${fullName(model)} is a virtual model, which routes to others. Name one of those.`);
}

/** The full names that an agent's `model` could be set to and work now. */
export function choosableModels(registry: ModelRegistry): string[] {
  return registry
    .getAvailable()
    .filter((model) => !isVirtualModel(model))
    .map(fullName);
}

/** Finds a model by its whole name or id. As in Pi, a provider that is logged in wins over one that is not. */
function lookUp(name: string, registry: ModelRegistry): Model<Api> {
  const all = registry.getAll();
  const lower = name.toLowerCase();
  const readings: ((model: Model<Api>) => boolean)[] = [
    (model) => fullName(model) === name,
    (model) => model.id === name,
    (model) => fullName(model).toLowerCase() === lower,
    (model) => model.id.toLowerCase() === lower,
  ];
  const known = readings.map((reading) => all.filter(reading));
  const usable = known.map((found) => found.filter((model) => registry.hasConfiguredAuth(model)));
  const matches = [...usable, ...known].find((found) => found.length > 0) ?? [];
  if (matches.length === 1) return matches[0];

  if (matches.length > 1) {
    const message = `Several providers have a model ${quoted(name)}. Name one in full: ${listed(matches.map(fullName))}.`;
    throw new CrewError({ code: "MODEL_AMBIGUOUS", reason: "ambiguous", message });
  }
  const available = choosableModels(registry);
  const similar = available.filter((choice) => choice.toLowerCase().includes(lower));
  const choices = listed(similar.length > 0 ? similar : available);
  const message = `There is no model ${quoted(name)}. Leave it out to use the main agent's${choices && `, or name one of: ${choices}`}.`;
  throw new CrewError({ code: "MODEL_NOT_FOUND", reason: "unknown-model", message });
}
