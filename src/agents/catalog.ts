import { CrewError } from "../contract/errors.ts";
import { LISTED_PATHS } from "../engine/startup.ts";
import { type Agent, buildOrExplain, type UnusableAgent } from "./agent.ts";
import { invalid, quote } from "./config-file.ts";
import { type AgentFile, type AgentFolders, filesIn, SCOPES } from "./folders.ts";

/** Every agent that the folders define, in two lists sorted by name. */
export type Catalog = { agents: Agent[]; unusable: UnusableAgent[] };

/** Reads the files as they are now. A bad file costs only its own agent; a folder that cannot be listed throws. */
export function loadCatalog(folders: AgentFolders): Catalog {
  const byName = Map.groupBy(allFiles(folders), (file) => file.name);
  const catalog: Catalog = { agents: [], unusable: [] };
  for (const [name, files] of [...byName].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const error = trustError(folders, files);
    const entry = error ? { name, origin: "project" as const, files, error } : buildOrExplain(name, files);
    if ("error" in entry) catalog.unusable.push(entry);
    else catalog.agents.push(entry);
  }
  return catalog;
}

export function findAgent({ agents, unusable }: Catalog, name: string): Agent {
  const agent = agents.find((candidate) => candidate.name === name);
  if (agent) return agent;
  const error = unusable.find((candidate) => candidate.name === name)?.error;
  if (error) throw error;

  const names = agents.slice(0, LISTED_PATHS).map((candidate) => candidate.name);
  const more = agents.length > names.length ? `, and ${agents.length - names.length} more` : "";
  const message = `There is no agent named ${quote(name)}. Choose from: ${names.join(", ")}${more}.`;
  throw new CrewError({ code: "AGENT_NOT_FOUND", reason: "unknown-agent", message });
}

export function allFiles(folders: AgentFolders): AgentFile[] {
  return SCOPES.flatMap((scope) => filesIn(folders, scope));
}

/** The error for an agent that has a file in an untrusted project. Its lower layers alone would be another agent. */
export function trustError(folders: AgentFolders, files: AgentFile[]): CrewError | undefined {
  const skipped = !folders.projectTrusted && files.find((file) => file.scope === "project");
  if (!skipped) return undefined;
  const advice = "To use it, the user runs /trust and restarts Pi, or sets PI_CREWS_TRUST_PROJECT=1.";
  return invalid("untrusted", `${skipped.path} was skipped, because this project's agents are not trusted. ${advice}`);
}
