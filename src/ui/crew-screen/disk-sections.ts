// The parts of the `/crew` screen about cleaning up: stopping, removing, and the disk that worktrees use.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { deleteLeftovers, removeWorktrees } from "../../pi/commands/remove.ts";
import { keptBriefly } from "../../text/removal.ts";
import { formatBytes } from "../../text/terminal.ts";
import { dotted, hasEnded } from "../states.ts";
import type { Action } from "./action.ts";
import type { Desk } from "./desk.ts";
import type { Holding, Inventory, Shelf } from "./inventory.ts";
import { problemRows, type Row, type Section } from "./list-page.ts";
import type { Outcome } from "./pages.ts";
import { keptPage, removeWorktree, workerPage } from "./work-pages.ts";

const MEASURING = "measuring…";
/** A unique prefix of a session id is enough for the commands, and this much tells sessions apart. */
const SHORT_ID = 13;

export function cleanupSections(desk: Desk, inventory: Inventory): Section[] {
  const { theme } = desk.pages;
  const { own, others } = inventory;
  const onDisk = own.holdings.filter(({ stored }) => stored.kind !== "refs");
  const all = [...onDisk, ...others.holdings];
  const measured = all.every(({ bytes }) => bytes !== undefined);
  const total = measured ? formatBytes(all.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0)) : MEASURING;
  const ownRows = [...onDisk.map((holding) => ownRow(desk, holding)), ...problemRows(theme, own.problem)];
  const otherRows = [
    ...others.holdings.map((holding) => otherRow(desk, holding)),
    ...problemRows(theme, others.problem),
  ];
  const cleanup = cleanupRows(desk, own);
  const disk = { id: "disk", title: `Disk used by worktrees: ${total}`, pinned: true, rows: ownRows };
  return [
    ...(cleanup.length > 0 ? [{ id: "cleanup", title: "Cleanup", rows: cleanup }] : []),
    ...(all.length + ownRows.length > 0 ? [disk] : []),
    ...(otherRows.length > 0 ? [{ id: "others", title: "Worktrees of other sessions", rows: otherRows }] : []),
  ];
}

/** Runs something that changes the lists, and has them read again. */
function changing({ pages }: Desk, doing: string, work: Parameters<Desk["pages"]["act"]>[1]): Promise<void> {
  return pages.act(doing, async (effort) => {
    try {
      return await work(effort);
    } finally {
      pages.home();
    }
  });
}

function cleanupRows(desk: Desk, own: Shelf): Row[] {
  const { crew } = desk;
  const stopAll = async (): Promise<Outcome> => {
    const stopped = await crew.cancelAll("user");
    return { text: stopped.map(({ name, status }) => `${name}: ${status}`).join(", "), ok: true };
  };
  const stop: Row = {
    label: "Stop all children",
    about: "Their changes and records stay.",
    action: { verb: "stop", question: "Stop all children?", run: () => changing(desk, "Stopping...", stopAll) },
  };
  const remove: Row = {
    label: "Remove finished worktrees",
    about: "Only those that hold nothing beyond their latest result. Patches stay.",
    action: {
      verb: "remove",
      question: "Remove every worktree that holds no unsaved work?",
      run: () => changing(desk, "Removing...", (effort) => removeWorktrees(crew, {}, effort)),
    },
  };
  return [
    ...(crew.children().every(hasEnded) ? [] : [stop]),
    ...(own.holdings.some(({ stored }) => stored.kind !== "leftovers") ? [remove] : []),
  ];
}

function sizeText(theme: Theme, { bytes, stored }: Holding): string {
  if (stored.kind === "refs") return theme.fg("muted", "folder gone");
  return theme.fg("muted", bytes === undefined ? MEASURING : bytes === null ? "size unknown" : formatBytes(bytes));
}

function leftoversRow(desk: Desk, holding: Holding, label: string): Row {
  const { address, path } = holding.stored;
  return {
    label: `${label} leftovers`,
    value: sizeText(desk.pages.theme, holding),
    about: `Ignored files that a removal set aside in ${path}`,
    action: {
      verb: "delete",
      question: `Delete the leftovers of ${label}? There is no other copy of them.`,
      run: () => changing(desk, "Deleting...", () => deleteLeftovers(desk.crew, address)),
    },
  };
}

function ownRow(desk: Desk, holding: Holding): Row {
  const { pages } = desk;
  const { kind, name, path } = holding.stored;
  if (kind === "leftovers") return leftoversRow(desk, holding, name);
  const action = { verb: "open", run: () => pages.push(workerPage(desk, name)) };
  return { label: name, value: sizeText(pages.theme, holding), about: path, action };
}

function otherRow(desk: Desk, holding: Holding): Row {
  const { pages } = desk;
  const { theme } = pages;
  const { stored, verdict } = holding;
  const { address, sessionId, name, kind } = stored;
  const label = `${sessionId.slice(0, SHORT_ID)}/${name}`;
  const row = (state: string, action?: Action): Row => ({
    key: address,
    label,
    value: dotted(theme, [sizeText(theme, holding), state]),
    about: address,
    action,
  });
  if (kind === "leftovers") return { ...leftoversRow(desk, holding, label), key: `${address} leftovers` };
  if (!verdict) return row(theme.fg("muted", "checking…"));
  if (verdict.outcome === "removable") {
    const question = `Remove the worktree of ${address}? Its patches stay.`;
    return row(theme.fg("success", "removable"), {
      verb: "remove",
      question,
      run: () => removeWorktree(desk, address),
    });
  }
  const why = { verb: "see why", run: () => pages.push(keptPage(desk, address, verdict)) };
  const inUse = verdict.outcome === "refused" && verdict.failure.code === "WORKSPACE_BUSY";
  return row(inUse ? theme.fg("muted", "in use") : theme.fg("warning", `kept: ${keptBriefly(verdict)}`), why);
}
