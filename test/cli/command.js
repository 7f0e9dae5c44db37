// Runs the `pi-crews` command as a process of its own.
import "../support/own-home.js";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ROOT } from "../../entries/build-state.js";
import { aRepo, tempFolder, WorkTree } from "../support/repos.js";

export const COMMAND = join(ROOT, "entries", "command.js");

export class Shell {
  constructor(cwd, agentDir) {
    this.cwd = cwd;
    this.agentDir = agentDir;
    this.env = { ...process.env, PI_CODING_AGENT_DIR: agentDir };
  }

  in(cwd) {
    return new Shell(cwd, this.agentDir);
  }

  /** `{ status, stdout, stderr }` of any program. */
  async exec(program, args) {
    const child = spawn(program, args, { cwd: this.cwd, env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { status, stdout, stderr };
  }

  run(...args) {
    return this.exec(process.execPath, [COMMAND, ...args]);
  }

  /** The output of a call that must succeed with nothing on standard error. */
  async ok(...args) {
    const { status, stdout, stderr } = await this.run(...args);
    if (status !== 0 || stderr) throw new Error(`pi-crews ${args.join(" ")} gave ${status}:\n${stdout}${stderr}`);
    return stdout.replace(/\n$/, "");
  }

  async json(...args) {
    return JSON.parse(await this.ok(...args, "--json"));
  }

  async worktree(name) {
    return new WorkTree(await this.ok("new", name));
  }
}

export function aShell(t, files = { "a.txt": "a\n" }) {
  const repo = aRepo(t, files);
  return { repo, shell: new Shell(repo.path, tempFolder(t)) };
}

/** The arguments of the first `pi-crews <command>` that a text advises. */
export const advised = (said, command) =>
  new RegExp(`pi-crews (${command} [\\w/-]+( --\\w+)?)`).exec(said)[1].split(" ");
