// Puts a worker's worktree and its conversation back to just after one of its steps.
import { NO_USAGE, type Result } from "../contract/results.ts";
import type { Rewind, StepView } from "../contract/views.ts";
import { type LeasedWorktree, listPaths } from "../engine/index.ts";
import { noSuchStep, rewoundResultText, userRewound } from "../text/steps.ts";
import { type Child, requireWorktree } from "./child.ts";
import type { ConversationStep } from "./child-port.ts";
import { runEnding } from "./evidence-log.ts";
import { invalid } from "./input.ts";
import { writeResult } from "./result.ts";
import type { CrewServices } from "./run.ts";

/** The steps of the conversation as it stands, with what is saved of each. */
export async function listSteps(child: Child): Promise<StepView[]> {
  requireWorktree(child);
  const steps = child.conversation.steps();
  const states = await child.worktree.steps(steps.map(({ id }) => id));
  return steps.map(({ id, summary, compacted, mayWrite }, index) => ({
    id,
    number: index + 1,
    summary,
    ...states[index],
    ...(compacted && { state: "compacted" }),
    changes: mayWrite ? states[index].changes : undefined,
  }));
}

/** `wanted` is the step's number as the user typed it. A refusal comes before the child is stopped. */
export async function rewindChild(child: Child, wanted: string, services: CrewServices): Promise<Rewind> {
  const steps = await listSteps(child);
  const step = /^\d+$/.test(wanted) ? steps[Number(wanted) - 1] : undefined;
  if (step?.state !== "saved") throw invalid("no-step", noSuchStep(child.name, wanted, step, steps));
  child.stopsForRewind = true;
  let dropped = 0;
  // A message that arrives while a run stops starts the next.
  for (let { run } = child; run; { run } = child) {
    dropped += child.mailbox.length;
    run.stop({ status: "cancelled", cancelledBy: "user" });
    await services.changes.until(() => child.run !== run);
  }
  child.stopsForRewind = false;
  return child.worktree.withLease(async (lease) => {
    await lease.rewind(step.id);
    return (await concludeRewind(child, lease, services, dropped)) as Rewind;
  });
}

/** Brings the conversation in line with a worktree that was rewound, and saves that state as the next result. */
export async function concludeRewind(
  child: Child,
  lease: LeasedWorktree,
  { roster, changes }: CrewServices,
  droppedByStop = 0,
): Promise<Rewind | undefined> {
  const rewound = await lease.lastRewind();
  if (!rewound) return undefined;
  const { name, conversation, definition } = child;
  conversation.rewindTo(rewound.step);
  const steps = conversation.steps();
  const [run, step] = [child.nextRun, steps[steps.length - 1]];
  const captured = await lease.capture({ run, agent: definition.agent, task: definition.task });
  const outcome = outcomeAt(child, step);
  const artifacts = { ...captured, sourceChanges: listPaths([]) };
  const result = writeResult(child, run, rewoundResultText(steps.length), { ...outcome, usage: NO_USAGE, artifacts });
  const leftPatch = child.worktree.results.patchOf(rewound.leftRun);
  const droppedMessages = droppedByStop + roster.takeMail(child).length;
  const rewind = { ...rewound, name, number: steps.length, summary: step.summary, run, leftPatch, droppedMessages };
  const ending = outcome.status === "completed" ? runEnding(name, outcome) : { by: name, how: "rewound" as const };
  roster.change(child, { question: null });
  roster.record({ kind: "amended", name, result, ending });
  roster.userDid(name, userRewound(rewind));
  await lease.forgetRewind();
  changes.announce();
  return rewind;
}

/** Finishes a rewind that failed halfway, so that a run never starts with a conversation that is ahead of its files. */
export async function catchUpWithRewind({ conversation }: Child, lease: LeasedWorktree): Promise<void> {
  const rewound = await lease.lastRewind();
  if (!rewound) return;
  conversation.rewindTo(rewound.step);
  await lease.forgetRewind();
}

/** The status of the result that a rewind makes. It is completed only at the answer of a run that completed. */
function outcomeAt({ evidence }: Child, step: ConversationStep): Pick<Result, "status" | "cancelledBy" | "wrappedUp"> {
  const how = step.isAnswer ? evidence.byRun.get(step.run)?.ending?.how : undefined;
  if (how === "completed") return { status: "completed" };
  return how === "wrapped_up" ? { status: "completed", wrappedUp: true } : { status: "cancelled", cancelledBy: "user" };
}
