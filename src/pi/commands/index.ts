// What the extension loads, in one step, when it is first used.
export { completeCrewCommand, runCrewCommand } from "./crew-command.ts";
export { openRuntime } from "./runtime.ts";
export { runTool } from "./tools.ts";
export { startWarmUp } from "./warm-up.ts";
