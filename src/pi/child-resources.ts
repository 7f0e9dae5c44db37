// What a child's session is made of: settings, context files, skills, extensions and tools.
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative } from "node:path";
import {
  type AgentSession,
  CONFIG_DIR_NAME,
  DefaultPackageManager,
  DefaultResourceLoader,
  type Extension,
  type ExtensionAPI,
  type ExtensionFactory,
  getAgentDir,
  type LoadExtensionsResult,
  loadProjectContextFiles,
  type ResolvedResource,
  SettingsManager,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import { CrewError } from "../contract/errors.ts";
import type { ChildSpec, WorktreePlace } from "../crew/child-port.ts";
import { splitInstructions } from "../text/child-rules.ts";
import { builtInExtensions, isMcpTool, loadAfresh } from "./internals.ts";
import { isProbed } from "./tool-probe.ts";
import { isInside } from "./write-guard.ts";

const DELEGATING_TOOL = "spawn_agent";
const PROMPT_FILES = ["SYSTEM.md", "APPEND_SYSTEM.md"];
/** The events that come only after the model's first reply, or never in a child. */
const LATE_EVENT = /^(tool_.*|turn_end|agent_(end|before_settle|settled)|session_shutdown|user_bash)$/;

export type Parent = { pi: ExtensionAPI; cwd: string; projectTrusted: boolean };
type ContextFile = { path: string; content: string };
type Resources = { settingsManager: SettingsManager; resourceLoader: DefaultResourceLoader };

/** `last` is the extension that loads after all others. */
type LoadOptions = { isFork: boolean; last: ExtensionFactory };

const ownExtension = (pi: ExtensionAPI): string | undefined =>
  pi.getAllTools().find(({ name }) => name === DELEGATING_TOOL)?.sourceInfo.path;

/** Whether the model reaches a tool only through a script or a search, since it is not declared in requests. */
const isIndirect = ({ exposure }: ToolInfo): boolean => exposure === "codemode" || exposure === "deferred";

/** The tools that the parent's model can reach now, directly or through a script or a search, except the crew's. */
export function inheritedTools(pi: ExtensionAPI): string[] {
  const active = new Set(pi.getActiveTools());
  const own = ownExtension(pi);
  const reachable = pi
    .getAllTools()
    .filter((tool) => active.has(tool.name) || isIndirect(tool))
    .filter(({ sourceInfo }) => sourceInfo.path !== own);
  // The tools of an MCP server that is still connecting are inherited by pattern. Pi 1.6 cannot name such servers.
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
export async function loadResources(
  parent: Parent,
  spec: ChildSpec,
  { isFork, last }: LoadOptions,
): Promise<Resources> {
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
  const [systemPrompt = "", appended] = PROMPT_FILES.map((name) => promptFile(parent, spec, name));

  const resourceLoader = new DefaultResourceLoader({
    cwd: spec.cwd,
    agentDir,
    // Given the real settings, the loader would install the project's packages again in each worktree.
    settingsManager: SettingsManager.inMemory({}, { projectTrusted: parent.projectTrusted }),
    noSkills: true,
    additionalSkillPaths: enabledPaths(skills),
    noExtensions: true,
    additionalExtensionPaths: enabledPaths(extensions).filter((path) => path !== own),
    // A child with MCP starts every server again, so only one that has an MCP tool gets it.
    disabledBuiltinExtensions: spec.tools.some(isMcpTool) ? [] : ["mcp"],
    extensionFactories: [...builtIn, { name: "crew-child", factory: last }],
    extensionsOverride: withoutDelegation,
    appendSystemPromptOverride: (base) => [...base, splitInstructions(spec.instructions).shared],
    // Left to itself, Pi would look for these in a worktree that is only half written.
    systemPrompt,
    appendSystemPrompt: appended ? [appended] : [],
    noContextFiles: spec.pending !== undefined,
    agentsFilesOverride: ({ agentsFiles }) => {
      if (!spec.worktree) return { agentsFiles };
      const parents = loadProjectContextFiles({ cwd: parent.cwd, agentDir });
      // Pi would send a fork the project's instructions again if they differed from the parent's.
      return { agentsFiles: isFork ? parents : withWorktreeVersions(parents, agentsFiles, spec.worktree) };
    },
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

/** The child's `SYSTEM.md` or `APPEND_SYSTEM.md`. If its folder lacks one, as when git ignores it, the parent's. */
function promptFile(parent: Parent, { cwd, pending }: ChildSpec, name: string): string | undefined {
  const projects = parent.projectTrusted ? [...(pending ? [] : [cwd]), parent.cwd] : [];
  const folders = [...projects.map((folder) => join(folder, CONFIG_DIR_NAME)), getAgentDir()];
  return folders.map((folder) => join(folder, name)).find((file) => existsSync(file));
}

/** Whether the checkout's instruction files may differ from those that a pending worktree is getting. */
export function instructionsChanged({ cwd }: Parent, { worktree, pending }: ChildSpec): boolean {
  if (!worktree || !pending) return false;
  const config = join(cwd, CONFIG_DIR_NAME);
  const files = loadProjectContextFiles({ cwd, agentDir: getAgentDir() }).map(({ path }) => path);
  const paths = [...files, config, ...PROMPT_FILES.map((name) => join(config, name))];
  // A file that has been deleted shows only in its folder.
  for (let folder = realpathSync(cwd); isInside(worktree.checkout, folder); folder = dirname(folder)) {
    paths.push(folder);
    if (folder === dirname(folder)) break;
  }
  return paths.some((path) => existsSync(path) && Math.floor(statSync(path).ctimeMs) > pending.snapshotAt);
}

/** Whether an MCP server or one of the user's extensions could use the child's folder before its first reply. */
export function usesFolderEarly({ resourceLoader }: Resources, { tools }: ChildSpec): boolean {
  const users = resourceLoader.getExtensions().extensions.filter(({ path }) => isAbsolute(path));
  const isEarly = ({ handlers, tools }: Extension): boolean =>
    tools.keys().some(isProbed) || handlers.keys().some((event) => !LATE_EVENT.test(event));
  return tools.some(isMcpTool) || users.some(isEarly);
}

/**
 * The parent's instruction files, each as the worktree has it if it does, and then those that only the worktree has.
 * All are named by their place in the checkout, which is the same for all children. What lies above the worktree is
 * not the project's. Pi takes one file from a folder, so an ignored `AGENTS.override.md` hides `AGENTS.md` here too.
 */
function withWorktreeVersions(parents: ContextFile[], found: ContextFile[], worktree: WorktreePlace): ContextFile[] {
  const byFolder = new Map(parents.map((file) => [realpathSync(dirname(file.path)), file]));
  for (const { path, content } of found.filter((file) => isInside(worktree.path, file.path))) {
    const inCheckout = join(worktree.checkout, relative(worktree.path, path));
    const file = byFolder.get(dirname(inCheckout)) ?? { path: inCheckout };
    if (basename(file.path) === basename(path)) byFolder.set(dirname(inCheckout), { path: file.path, content });
  }
  return [...byFolder.values()];
}

/** The worktree's copies of the project's skills. A skill's scripts often work on the folder that they lie in. */
export function skillCopies({ resourceLoader }: AgentSession, { worktree, pending }: ChildSpec): string[] {
  if (!worktree) return [];
  return resourceLoader
    .getSkills()
    .skills.filter((skill) => !skill.disableModelInvocation && isInside(worktree.checkout, skill.filePath))
    .map(({ filePath }) => relative(worktree.checkout, filePath))
    .filter((path) => (pending ? pending.hasFile(path) : existsSync(join(worktree.path, path))))
    .map((path) => join(worktree.path, path));
}

/** Drops pi-crews itself. It is known by its tool, since the settings may name another copy than the running one. */
function withoutDelegation(loaded: LoadExtensionsResult): LoadExtensionsResult {
  return { ...loaded, extensions: loaded.extensions.filter(({ tools }) => !tools.has(DELEGATING_TOOL)) };
}
