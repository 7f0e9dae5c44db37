// The rules that every child gets, whatever its role. A role's own file says only what that role aims for.
import { listPaths } from "../engine/startup.ts";
import { listLine } from "./lists.ts";

type Worktree = {
  path: string;
  checkout: string;
  missingDependencies?: string[];
  notCopied?: string[];
  leftOut?: string[];
};

type Briefing = {
  name: string;
  role: string;
  budgetMinutes: number;
  worktree?: Worktree;
  /** The child whose worktree this one was sent into. */
  owner?: string;
  /** Whether it has `write` or `edit`. */
  writes?: boolean;
  /** The child on whose result its worktree began. */
  from?: string;
  /** The other children that are working or waiting in line. */
  siblings?: string[];
};

/** What is known only once the child's session is open. All of it is about a worktree. */
type Surroundings = { folder?: string; skillCopies: string[]; firstPort?: number };

export const PORTS_PER_CHILD = 10;

const IDENTITY = `A main agent, which works for the user, has delegated one task to you. You cannot delegate, and the user does not read your messages. Any conversation before your task is the main agent's own, given to you as background. A <child_briefing> message gives your name, your place and your time, and the latest one holds. Other later messages come from the main agent.`;

const SHARED_FOLDER = `You share your working folder with the user and with other children, who may change files while you work. Never revert, overwrite or clean up a change that you did not make, and leave the index, the stash and the branches alone unless the task says otherwise.`;

const PROCESSES = `The user and other children run programs on this machine too. End only processes that you started, by their id, and never by name or by port, as pkill and killall do. What you leave running is ended when your run ends.`;

const SCOPE = `Do the task you were given, all of it, and nothing beside it. If you notice something else that needs doing, put it in your report.`;

const ESCALATION = `Settle small questions yourself and say what you chose. Use ask_parent when only the main agent can decide and a wrong guess would waste the work or be hard to undo; give the options and the one you favour. Use notify_parent for a finding that changes what others should do before you finish, not for progress. A refused tool call is a decision: do not work around it.`;

const WORKING_TIME = `Waiting for an answer or an approval does not count against your working time. Near the end, your step is stopped and you are told to wrap up. bash has no timeout by default, so set one on any command that might not end by itself, such as a test run, a server or a watcher.`;

const REPORT = `Your last message is your result, and the only part of this conversation that the main agent reads. Lead with the outcome. Keep what you verified, and how, apart from what you assume, and say plainly what is unfinished or failing. Aim for under 800 words, and point to files instead of quoting them.`;

const OWN_PART = "\n\n## About you\n";

/** Stands in the system prompt for a worktree child's folder, which differs from child to child. */
export const FOLDER_IN_BRIEFING = "The working folder that the latest <child_briefing> message names.";

/** What all children of one role are told, followed by what is this child's own. */
export function childInstructions(briefing: Briefing): string {
  const { name, role, budgetMinutes, worktree, owner, writes, from, siblings = [] } = briefing;
  const use = owner === undefined ? "own" : writes ? "amending" : "reviewing";
  const sections = {
    "You are a child agent": IDENTITY,
    "Your role": role.trim(),
    "Where you work": worktree ? worktreeRules(worktree.checkout, use) : SHARED_FOLDER,
    Processes: PROCESSES,
    Scope: SCOPE,
    "Asking and telling": ESCALATION,
    "Working time": WORKING_TIME,
    "Final report": REPORT,
  };
  const shared = Object.entries(sections).flatMap(([title, text]) => (text ? [`## ${title}\n${text}`] : []));
  const own = [
    `You are ${name}.`,
    ...(worktree ? aboutWorktree(worktree, owner) : []),
    ...(from ? [`It began on the result of ${from}, whose work is in your files and lands with yours.`] : []),
    ...(siblings.length > 0 ? [`Other children have tasks of their own now: ${siblings.join(", ")}.`] : []),
    `This run has ${budgetMinutes === 1 ? "1 minute" : `${budgetMinutes} minutes`} of working time.`,
  ];
  return shared.join("\n\n") + OWN_PART + own.join("\n");
}

/** The two parts of `childInstructions`. `shared` goes in the system prompt, and `own` in the briefing. */
export function splitInstructions(instructions: string): { shared: string; own: string } {
  const at = instructions.lastIndexOf(OWN_PART);
  if (at < 0) return { shared: instructions, own: "" };
  return { shared: instructions.slice(0, at), own: instructions.slice(at + OWN_PART.length) };
}

/** The message that follows a child's task. */
export function briefingText(own: string, { folder, skillCopies, firstPort }: Surroundings): string {
  const place = own.includes(`, at ${folder}.\n`) ? "the top of that worktree" : folder;
  const lines = [
    own,
    folder && `Your working folder is ${place}.`,
    firstPort && `Your ports are ${firstPort} to ${firstPort + PORTS_PER_CHILD - 1}.`,
    skillCopies.length > 0 && `Use your own copy of these skills, not the checkout's: ${skillCopies.join(", ")}.`,
  ].filter(Boolean);
  return lines.length > 0 ? `<child_briefing>\n${lines.join("\n")}\n</child_briefing>` : "";
}

const LATEST_RESULT =
  "Your task names its latest result: git diff from that base to that commit shows the whole change, new files included.";
const WHAT_STAYS =
  "so you need not commit; delete your scratch files. Ignored files and changes inside submodules are not part of the patch.";
const WORKTREE_USES = {
  own: `Your worktree began as a copy of the user's checkout, uncommitted changes included. What you leave in it becomes your patch, ${WHAT_STAYS}`,
  reviewing: `Your worktree is another child's. It holds that child's changes, and others may be reading it too. ${LATEST_RESULT}`,
  amending: `Your worktree is another child's, and holds that child's changes. You are alone in it. What you leave in it enters that child's patch, ${WHAT_STAYS} ${LATEST_RESULT}`,
};

function worktreeRules(checkout: string, use: keyof typeof WORKTREE_USES): string {
  const rules = [
    WORKTREE_USES[use],
    `Do not change the user's checkout, ${checkout}, even from the shell. Where this prompt, the task or an earlier message names a path under it, use the same relative path under your worktree.`,
    "HEAD is detached and may hold the user's uncommitted work. If it does, git push is refused. Do not push or make a branch unless the task says so: the main agent can make a branch of your changes alone.",
    "Never use git stash: every worktree shares one stash with the user. To see an earlier version, use git diff or git show.",
    "Branches, tags, remotes, git's config and its hooks are shared with the user's checkout too. Leave them as they are unless the task says otherwise, and install no hooks.",
    "Install packages only inside your worktree: a Python environment outside it is the user's.",
    "Ports, containers and databases are the whole machine's. Start servers on your own ports, of which $PI_CREWS_PORT is the first, and put $PI_CREWS_NAME in the name of a container or database that you make. A server on another port does not run your code.",
  ];
  return rules.map((rule) => `- ${rule}`).join("\n");
}

function aboutWorktree(worktree: Worktree, owner: string | undefined): string[] {
  const { path, missingDependencies = [], notCopied = [], leftOut = [] } = worktree;
  const place = `You work in ${owner ? `the git worktree of ${owner}` : "a git worktree of your own"}, at ${path}.`;
  const missing = `The checkout has these dependency folders and the worktree lacks them: ${missingDependencies.join(", ")}. If you need one, install it here; do not link to the checkout's.`;
  const lacking = "The worktree lacks these paths of the checkout, so say in your report if the task needs one";
  return [
    place,
    ...(missingDependencies.length > 0 ? [missing] : []),
    ...listLine(lacking, listPaths([...notCopied, ...leftOut])),
  ];
}
