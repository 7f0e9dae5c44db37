// The parts of the `/crew` screen about cleaning up: stopping, removing, and the disk that worktrees use.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { deleteLeftovers, removeWorktrees } from "../../pi/commands/remove.ts";
import { keptBriefly } from "../../text/removal.ts";
import { formatBytes } from "../../text/terminal.ts";
import { dotted, hasEnded } from "../shared/states.ts";
import type { DiskListing, Inventory, MeasuredItem } from "./inventory.ts";
import { problemRows, type Row, type Section } from "./list-page.ts";
import type { Action, ActionOutcome, ActionWork, PageContext } from "./pages.ts";
import { keptPage, removeWorktree, workerPage } from "./work-pages.ts";

const MEASURING = "measuring…";
/** A unique prefix of a session id is enough for the commands, and this much tells sessions apart. */
const SHORT_ID = 13;

export function cleanupSections(context: PageContext, inventory: Inventory): Section[] {
  const { theme } = context.pages;
  const { own, others } = inventory;
  const onDisk = own.items.filter(({ stored }) => stored.kind !== "refs");
  const all = [...onDisk, ...others.items];
  const measured = all.every(({ bytes }) => bytes !== undefined);
  const total = measured ? formatBytes(all.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0)) : MEASURING;
  const ownRows = [...onDisk.map((item) => ownRow(context, item)), ...problemRows(theme, own.problem)];
  const otherRows = [...others.items.map((item) => otherRow(context, item)), ...problemRows(theme, others.problem)];
  const cleanup = cleanupRows(context, own);
  const disk = { id: "disk", title: `Disk used by worktrees: ${total}`, pinned: true, rows: ownRows };
  return [
    ...(cleanup.length > 0 ? [{ id: "cleanup", title: "Cleanup", rows: cleanup }] : []),
    ...(all.length + ownRows.length > 0 ? [disk] : []),
    ...(otherRows.length > 0 ? [{ id: "others", title: "Worktrees of other sessions", rows: otherRows }] : []),
  ];
}

/** Runs something that changes the lists, and has them read again. */
function changing({ pages }: PageContext, doing: string, work: ActionWork): Promise<void> {
  return pages.act(doing, async (options) => {
    try {
      return await work(options);
    } finally {
      pages.home();
    }
  });
}

function cleanupRows(context: PageContext, own: DiskListing): Row[] {
  const { crew } = context;
  const stopAll = async (): Promise<ActionOutcome> => {
    const stopped = await crew.cancelAll("user");
    return { text: stopped.map(({ name, status }) => `${name}: ${status}`).join(", "), ok: true };
  };
  const stop: Row = {
    label: "Stop all children",
    about: "Their changes and records stay.",
    action: { verb: "stop", question: "Stop all children?", run: () => changing(context, "Stopping...", stopAll) },
  };
  const remove: Row = {
    label: "Remove finished worktrees",
    about: "Only those that hold nothing beyond their latest result. Patches stay.",
    action: {
      verb: "remove",
      question: "Remove every worktree that holds no unsaved work?",
      run: () => changing(context, "Removing...", (options) => removeWorktrees(crew, {}, options)),
    },
  };
  return [
    ...(crew.children().every(hasEnded) ? [] : [stop]),
    ...(own.items.some(({ stored }) => stored.kind !== "leftovers") ? [remove] : []),
  ];
}

function sizeText(theme: Theme, { bytes, stored }: MeasuredItem): string {
  if (stored.kind === "refs") return theme.fg("muted", "folder gone");
  return theme.fg("muted", bytes === undefined ? MEASURING : bytes === null ? "size unknown" : formatBytes(bytes));
}

function leftoversRow(context: PageContext, item: MeasuredItem, label: string): Row {
  const { address, path } = item.stored;
  return {
    label: `${label} leftovers`,
    value: sizeText(context.pages.theme, item),
    about: `Ignored files that a removal set aside in ${path}`,
    action: {
      verb: "delete",
      question: `Delete the leftovers of ${label}? There is no other copy of them.`,
      run: () => changing(context, "Deleting...", () => deleteLeftovers(context.crew, address)),
    },
  };
}

function ownRow(context: PageContext, item: MeasuredItem): Row {
  const { pages } = context;
  const { kind, name, path } = item.stored;
  if (kind === "leftovers") return leftoversRow(context, item, name);
  const action = { verb: "open", run: () => pages.push(workerPage(context, name)) };
  return { label: name, value: sizeText(pages.theme, item), about: path, action };
}

function otherRow(context: PageContext, item: MeasuredItem): Row {
  const { pages } = context;
  const { theme } = pages;
  const { stored, verdict } = item;
  const { address, sessionId, name, kind } = stored;
  const label = `${sessionId.slice(0, SHORT_ID)}/${name}`;
  const row = (state: string, action?: Action): Row => ({
    key: address,
    label,
    value: dotted(theme, [sizeText(theme, item), state]),
    about: address,
    action,
  });
  if (kind === "leftovers") return { ...leftoversRow(context, item, label), key: `${address} leftovers` };
  if (!verdict) return row(theme.fg("muted", "checking…"));
  if (verdict.outcome === "removable") {
    const question = `Remove the worktree of ${address}? Its patches stay.`;
    return row(theme.fg("success", "removable"), {
      verb: "remove",
      question,
      run: () => removeWorktree(context, address),
    });
  }
  const why = { verb: "see why", run: () => pages.push(keptPage(context, address, verdict)) };
  const inUse = verdict.outcome === "refused" && verdict.failure.code === "WORKSPACE_BUSY";
  return row(inUse ? theme.fg("muted", "in use") : theme.fg("warning", `kept: ${keptBriefly(verdict)}`), why);
}
