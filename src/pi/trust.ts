// Whether a project's agent files may be used.
// Pi calls a project trusted without asking when it sees none of its own resources there. That is not a decision, and
// the project's agent files can replace a bundled agent.
import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  CONFIG_DIR_NAME,
  type ExtensionContext,
  getAgentDir,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
} from "@earendil-works/pi-coding-agent";
import { type AgentFolders, agentFolders, filesIn } from "../agents/folders.ts";
import { CrewError } from "../contract/errors.ts";
import { messageOf, processWide } from "../engine/startup.ts";

/** How long an RPC client has to answer the question, since a program may never do so. */
const RPC_ANSWER_MS = 30_000;

export class ProjectTrust {
  /** Whether the user has decided, through Pi, to trust the project. Children open it as trusted only then. */
  readonly byPi: boolean;
  readonly #ctx: ExtensionContext;
  #answer?: Promise<boolean>;

  constructor(ctx: ExtensionContext) {
    const { cwd } = ctx;
    // Like Pi, this looks once in a process. The user was never asked about resources that a child wrote later.
    const wasAsked = processWide(`asked-for-trust:${cwd}`, () => hasTrustRequiringProjectResources(cwd));
    this.byPi = ctx.isProjectTrusted() && (wasAsked || isRemembered(getAgentDir(), cwd));
    this.#ctx = ctx;
  }

  /** Asks the user, once in a session, if the project has agent files and nothing has been decided. */
  async agentFolders(): Promise<AgentFolders> {
    const decided = this.byPi || process.env.PI_CREWS_TRUST_PROJECT === "1";
    const folders = agentFolders(getAgentDir(), join(this.#ctx.cwd, CONFIG_DIR_NAME), decided);
    if (decided || !this.#ctx.isProjectTrusted()) return folders;
    if (!this.#answer && filesIn(folders, "project").length > 0) {
      this.#answer = isRemembered(ownStore(), this.#ctx.cwd) ? Promise.resolve(true) : this.#ask(folders.project);
    }
    return { ...folders, projectTrusted: (await this.#answer) ?? false };
  }

  async #ask(folder: string): Promise<boolean> {
    const { cwd, hasUI, mode, ui } = this.#ctx;
    const question = `The files in ${folder} can replace your agents and run commands. Use them only if you trust this project.`;
    const timeout = mode === "rpc" ? RPC_ANSWER_MS : undefined;
    if (!hasUI || !(await ui.confirm("Use this project's agents?", question, { timeout }))) return false;
    new ProjectTrustStore(ownStore()).set(cwd, true);
    return true;
  }
}

/** A yes for agent files is kept apart from Pi's own decisions, which would also let the project's extensions run. */
const ownStore = (): string => join(getAgentDir(), "crews");

/** Whether a folder's `trust.json` trusts `cwd`. Pi's store reads the file and checks its shape. */
function isRemembered(storeFolder: string, cwd: string): boolean {
  const file = join(storeFolder, "trust.json");
  try {
    // Opening a store makes its folder, so one that does not exist is not opened.
    return existsSync(file) && new ProjectTrustStore(storeFolder).get(cwd) === true;
  } catch (cause) {
    const message = `${messageOf(cause)}. Correct ${file}, or delete it to be asked about each project again.`;
    throw new CrewError({ code: "CONFIG_INVALID", reason: "trust-unreadable", message, cause });
  }
}
