// Everything that one parent session needs in order to delegate. Loaded and put together on first use.
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import { loadCrewSettings, sparesOf } from "../../agents/crew-settings.ts";
import type { AgentFolders } from "../../agents/folders.ts";
import type { Confirm } from "../../contract/views.ts";
import { Crew } from "../../crew/crew.ts";
import { type Clock, Repository } from "../../engine/index.ts";
import { exitLines, leavingQuestion, quitLines, reopenedNotice } from "../../text/crew-report.ts";
import { unappliedElsewhereNotice } from "../../text/other-sessions.ts";
import { createChildHost } from "../child-host.ts";
import { endsWithTheTurn, NewsDelivery } from "../news-delivery.ts";
import { type IsSteered, tell } from "../parent-session.ts";
import { journalIn, readHistory } from "../session-records.ts";
import type { ProjectTrust } from "../trust.ts";
import { unappliedElsewhere } from "./stored.ts";

export type Runtime = {
  pi: ExtensionAPI;
  crew: Crew;
  /** Pi runs the calls of one message side by side. Each takes effect here, in their order, and waits elsewhere. */
  calls: PQueue;
  isSteered: IsSteered;
  agentFolders(): Promise<AgentFolders>;
  /** Asks the user first if leaving the session would stop a child. */
  mayLeave(confirm: Confirm): Promise<boolean>;
  /** Names the unapplied work that other sessions left, if there is any. */
  mentionOtherSessions(): Promise<void>;
  close(isQuit: boolean): Promise<void>;
};

type Parent = {
  pi: ExtensionAPI;
  ctx: ExtensionContext;
  trust: ProjectTrust;
  clock: Clock;
  isSteered: IsSteered;
  /** Shows the user how things stand as the session opens. */
  announce(ctx: ExtensionContext, text: string, level: "info" | "warning"): void;
};

export async function openRuntime({ pi, ctx, trust, clock, isSteered, announce }: Parent): Promise<Runtime> {
  const agentDir = getAgentDir();
  const sessionId = ctx.sessionManager.getSessionId();
  const host = createChildHost(pi, () => ctx, { projectTrusted: trust.byPi });
  const journal = journalIn(pi, ctx);
  const settings = () => loadCrewSettings(agentDir);
  const crew: Crew = new Crew({
    repository: new Repository(ctx.cwd, {
      agentDir,
      sessionId,
      worktreeRoot: () => settings().worktreeRoot,
      spares: () => sparesOf(settings()),
    }),
    sessionId,
    host,
    clock,
    settings,
    journal(record) {
      journal(record);
      if (record.kind === "acted") delivery.tellOf(record);
    },
  });
  const delivery = new NewsDelivery(pi, ctx, crew);

  const history = readHistory(ctx);
  const warnings = [...history.warnings, ...(await crew.restore(history))];
  for (const action of history.untold) delivery.tellOf(action);
  const notice = [reopenedNotice(crew.children()) ?? [], warnings].flat().join("\n");
  if (notice) announce(ctx, notice, warnings.length > 0 ? "warning" : "info");

  const unfinished = () => crew.children().filter(({ activity }) => activity.state !== "ended");
  const canResume = ctx.sessionManager.getSessionFile() !== undefined;
  let isClosed = false;

  async function close(isQuit: boolean): Promise<void> {
    isClosed = true;
    const stopped = unfinished();
    delivery.stop();
    await crew.shutdown();
    // After a signal Pi still holds the screen here, and would draw over anything that is printed before the exit.
    if (isQuit && ctx.mode === "tui" && stopped.length > 0)
      process.once("exit", () => console.error(quitLines(stopped, canResume)));
    const children = crew.children();
    if (endsWithTheTurn(ctx) && children.length > 0) tell(ctx, exitLines(children, crew.totalCost));
  }
  return {
    pi,
    crew,
    calls: new PQueue({ concurrency: 1 }),
    isSteered,
    agentFolders: () => trust.agentFolders(),
    mayLeave: async (confirm) => unfinished().length === 0 || confirm(leavingQuestion(unfinished(), canResume)),
    async mentionOtherSessions() {
      const names = (await unappliedElsewhere(crew)).map(({ name }) => name);
      if (names.length > 0 && !isClosed) announce(ctx, unappliedElsewhereNotice(names), "info");
    },
    close,
  };
}
