// Everything that one parent session needs in order to delegate. Loaded and put together on first use.
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import { loadCrewSettings } from "../../agents/crew-settings.ts";
import type { AgentFolders } from "../../agents/folders.ts";
import { Crew } from "../../crew/crew.ts";
import { type Clock, Repository } from "../../engine/index.ts";
import { exitLines, reopenedNotice } from "../../text/crew-report.ts";
import { createChildHost } from "../child-host.ts";
import { endsWithTheTurn, NewsDelivery } from "../news-delivery.ts";
import { type IsSteered, tell } from "../parent-session.ts";
import { journalIn, readHistory } from "../session-records.ts";
import type { ProjectTrust } from "../trust.ts";

export type Runtime = {
  pi: ExtensionAPI;
  crew: Crew;
  /** Pi runs the calls of one message side by side. Each takes effect here, in their order, and waits elsewhere. */
  calls: PQueue;
  isSteered: IsSteered;
  agentFolders(): Promise<AgentFolders>;
  close(): Promise<void>;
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
  const crew: Crew = new Crew({
    repository: new Repository(ctx.cwd, { agentDir, sessionId }),
    sessionId,
    host,
    clock,
    settings: () => loadCrewSettings(agentDir),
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

  async function close(): Promise<void> {
    delivery.stop();
    await crew.shutdown();
    const children = crew.children();
    if (endsWithTheTurn(ctx) && children.length > 0) tell(ctx, exitLines(children, crew.totalCost));
  }
  return {
    pi,
    crew,
    calls: new PQueue({ concurrency: 1 }),
    isSteered,
    agentFolders: () => trust.agentFolders(),
    close,
  };
}
