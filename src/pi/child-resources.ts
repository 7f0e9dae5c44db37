// What a child's session is made of: settings, context files, skills, extensions and tools.
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import {
  type AgentSession,
  DefaultPackageManager,
  DefaultResourceLoader,
  type ExtensionAPI,
  type ExtensionFactory,
  getAgentDir,
  type LoadExtensionsResult,
  type ResolvedResource,
  SettingsManager,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import { CrewError } from "../contract/errors.ts";
import type { ChildSpec } from "../crew/child-port.ts";
import { builtInExtensions, isMcpTool, loadAfresh } from "./internals.ts";
import { isInside } from "./write-guard.ts";

const DELEGATING_TOOL = "spawn_agent";

export type Parent = { pi: ExtensionAPI; cwd: string; projectTrusted: boolean };
type Resources = { settingsManager: SettingsManager; resourceLoader: DefaultResourceLoader };

const ownExtension = (pi: ExtensionAPI): string | undefined =>
  pi.getAllTools().find(({ name }) => name === DELEGATING_TOOL)?.sourceInfo.path;

/** Reached through a script or a search, without being declared to the model. */
const isIndirect = ({ exposure }: ToolInfo): boolean => exposure === "codemode" || exposure === "deferred";

/** Every tool that the parent's model can reach now, directly or through a script or a search, but for ours. */
export function inheritedTools(pi: ExtensionAPI): string[] {
  const active = new Set(pi.getActiveTools());
  const own = ownExtension(pi);
  const reachable = pi
    .getAllTools()
    .filter((tool) => active.has(tool.name) || isIndirect(tool))
    .filter(({ sourceInfo }) => sourceInfo.path !== own);
  // MCP servers that are still connecting. Pi 1.6 cannot name them.
  const connecting = pi.getPendingNamespaces?.() ?? [];
  return [...reachable.map(({ name }) => name), ...connecting.map(({ namespace }) => `${namespace.name}__*`)];
}

/** Pi declares every tool that its allowlist names, which would put inherited indirect ones into each request. */
export function undeclareIndirectTools(session: AgentSession): void {
  const indirect = new Set(session.getAllTools().flatMap((tool) => (isIndirect(tool) ? [tool.name] : [])));
  session.setActiveToolsByName(session.getActiveToolNames().filter((name) => !indirect.has(name)));
}

/**
 * Settings, extensions and skills are those of the parent's folder, wherever the child works. A worktree lacks a policy
 * that git ignores and the project's installed packages, and it may hold an extension that a worker wrote.
 */
export async function loadResources(parent: Parent, spec: ChildSpec, last: ExtensionFactory): Promise<Resources> {
  const agentDir = getAgentDir();
  const settingsManager = SettingsManager.create(parent.cwd, agentDir, { projectTrusted: parent.projectTrusted });
  const builtIn = builtInExtensions();
  const { extensions, skills } = await new DefaultPackageManager({
    cwd: parent.cwd,
    agentDir,
    settingsManager,
    // Otherwise npm writes over the TUI when a package has to be installed.
    commandOutput: "capture",
    builtinExtensions: builtIn.map(({ name }) => name),
  }).resolve();
  const own = ownExtension(parent.pi);

  const resourceLoader = new DefaultResourceLoader({
    cwd: spec.cwd,
    agentDir,
    // Given the real settings, the loader would install the project's packages again in each worktree.
    settingsManager: SettingsManager.inMemory({}, { projectTrusted: parent.projectTrusted }),
    noSkills: true,
    additionalSkillPaths: enabledPaths(skills).map((path) => nearestCopy(path, spec)),
    noExtensions: true,
    additionalExtensionPaths: enabledPaths(extensions).filter((path) => path !== own),
    // Each child would start every MCP server again.
    disabledBuiltinExtensions: spec.tools.some(isMcpTool) ? [] : ["mcp"],
    extensionFactories: [...builtIn, { name: "crew-child", factory: last }],
    extensionsOverride: withoutDelegation,
    appendSystemPromptOverride: (base) => [...base, spec.instructions],
    noPromptTemplates: true,
    noThemes: true,
  });
  await loadAfresh(resourceLoader);

  const [broken] = resourceLoader.getExtensions().errors;
  if (broken) {
    throw new CrewError({
      code: "EXECUTION_FAILED",
      reason: "extension-failed",
      message:
        `The extension ${broken.path} did not load in the child, which must not run without its rules: ` +
        `${broken.error}\nFix the extension or turn it off, then continue the child with send_agent.`,
    });
  }
  return { settingsManager, resourceLoader };
}

function enabledPaths(resources: ResolvedResource[]): string[] {
  return resources.filter(({ enabled }) => enabled).map(({ path }) => path);
}

/** A skill's scripts often work relative to their own place, which for a worker must not be the checkout. */
function nearestCopy(path: string, { worktree }: ChildSpec): string {
  if (!worktree || !isInside(worktree.checkout, path)) return path;
  const copy = join(worktree.path, relative(worktree.checkout, path));
  return existsSync(copy) ? copy : path;
}

/** By tool and not only by path: the settings may name another copy of this package than the one that is running. */
function withoutDelegation(loaded: LoadExtensionsResult): LoadExtensionsResult {
  return { ...loaded, extensions: loaded.extensions.filter(({ tools }) => !tools.has(DELEGATING_TOOL)) };
}
