// The parent's tools as a model sees them. They are sent with every request, so each word has to earn its place.
import { Type } from "typebox";

const text = (description?: string) => Type.Optional(Type.String({ description }));
const texts = (description?: string) => Type.Optional(Type.Array(Type.String(), { description }));
const flag = (description?: string) => Type.Optional(Type.Boolean({ description }));
// Anthropic's strict mode has no `minimum`, so Pi sends it these tools as they are. That mode allows a request only 16
// optional parameters, which ours would use up.
const number = (description?: string) => Type.Optional(Type.Number({ description, minimum: 0 }));
const choice = <const T extends string>(values: T[], description?: string) =>
  Type.Optional(Type.Unsafe<T>({ type: "string", enum: values, description }));

/**
 * Pi's Codex adapter leaves `strict` unset, and OpenAI then makes every parameter required. In strict mode Pi lets an
 * optional one be null. A tool whose optional parameters are all flags needs none of this, as false is their default.
 */
const constrainedSampling = { type: "json_schema", strict: "prefer" } as const;

const task = Type.Object({
  agent: Type.String(),
  task: Type.String(),
  name: text(),
  context: choice(["fresh", "fork"], "fork: starts with this conversation"),
  target: text("Work in this finished child's worktree"),
  from: text("Build on this finished worker's result"),
  budgetMinutes: number(),
  model: text(),
});

export const TOOLS = {
  spawn_agent: {
    label: "Spawn agents",
    description: "Start 1-8 child agents in parallel and wait up to 10 min for their results.",
    constrainedSampling,
    parameters: Type.Object({ tasks: Type.Array(task), background: flag("Return at once; results come as news") }),
  },
  wait_agent: {
    label: "Wait for agents",
    description: "Wait for children (default: all unfinished). Ends early on a question.",
    constrainedSampling,
    parameters: Type.Object({
      names: texts(),
      until: choice(["all", "any"]),
      timeoutSeconds: number("Max 600. 0: list all children"),
    }),
  },
  send_agent: {
    label: "Message an agent",
    description: "Answer a child, instruct a running one or continue an ended one. Returns at once.",
    constrainedSampling,
    parameters: Type.Object({
      name: Type.String(),
      message: Type.String(),
      budgetMinutes: number(),
      refresh: flag("First merge the current checkout into its worktree"),
      interrupt: flag("Stop its current step"),
    }),
  },
  cancel_agent: {
    label: "Cancel an agent",
    description: "Stop a child. Its work is kept.",
    parameters: Type.Object({ name: Type.String(), remove: flag("Then remove its worktree") }),
  },
  apply_agent: {
    label: "Apply an agent's work",
    description: "Merge a child's latest worktree result into the checkout. A conflict writes nothing.",
    constrainedSampling,
    parameters: Type.Object({
      name: Type.String(),
      with: texts("More names: all land or none"),
      verify: flag("First run their checks on the merge"),
      paths: texts("Only these"),
      branch: text("Commit it as this new branch instead"),
      dryRun: flag(),
      remove: flag("Then remove its worktree"),
    }),
  },
};

export type ToolName = keyof typeof TOOLS;
