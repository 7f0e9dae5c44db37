// The parts of the `/crew` screen about cleaning up: stopping, removing, and the disk that worktrees use.

import { deleteLeftovers, removeOthers, removeWorktrees } from "../../pi/commands/remove.ts";
import type { Answer } from "../../pi/commands/results.ts";
import { isWorktree } from "../../pi/commands/stored.ts";
import { formatBytes } from "../../text/amounts.ts";
import { hasEnded } from "../shared/states.ts";
import { type Inventory, MEASURING, type MeasuredItem, sizeText } from "./inventory.ts";
import { problemRows, type Row, type Section } from "./list-page.ts";
import { isLeftToApply, otherWorktreeRow, salvageRow } from "./other-sessions.ts";
import type { ActionWork, PageContext } from "./pages.ts";
import { workerPage } from "./work-pages.ts";

export function cleanupSections(context: PageContext, inventory: Inventory): Section[] {
  const { theme } = context.pages;
  const { own, others } = inventory;
  const onDisk = own.items.filter(({ stored }) => stored.kind !== "refs");
  const all = [...onDisk, ...others.items];
  const { spares } = context.crew.repository;
  const measured = all.every(({ bytes }) => bytes !== undefined);
  const total = measured ? formatBytes(all.reduce((sum, { bytes }) => sum + (bytes ?? 0), spares.bytes)) : MEASURING;
  const spareRow: Row = {
    label: spares.count > 1 ? `${spares.count} spare folders` : "Spare folder",
    value: theme.fg("muted", formatBytes(spares.bytes)),
    about: "Kept to start the next workers sooner, until Pi ends. spares: 0 in crews.yml keeps none.",
  };
  const ownRows = [
    ...onDisk.map((item) => ownRow(context, item)),
    ...(spares.count > 0 ? [spareRow] : []),
    ...problemRows(theme, own.problem),
  ];
  const settled = others.items.filter((item) => !isLeftToApply(context, item));
  const otherRows = [
    ...settled.map((item) => (isWorktree(item.stored) ? otherWorktreeRow : leftoversRow)(context, item)),
    ...problemRows(theme, others.problem),
  ];
  const salvageRows = (others.salvage ?? []).map((salvage) => salvageRow(context, salvage));
  const cleanup = cleanupRows(context, own.items, settled);
  const disk = { id: "disk", title: `Disk used by worktrees: ${total}`, pinned: true, rows: ownRows };
  return [
    ...(cleanup.length > 0 ? [{ id: "cleanup", title: "Cleanup", rows: cleanup }] : []),
    ...(all.length + ownRows.length > 0 ? [disk] : []),
    ...(otherRows.length > 0 ? [{ id: "others", title: "Worktrees of other sessions", rows: otherRows }] : []),
    ...(salvageRows.length > 0 ? [{ id: "salvage", title: "Salvaged work", rows: salvageRows }] : []),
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

function cleanupRows(context: PageContext, own: MeasuredItem[], others: MeasuredItem[]): Row[] {
  const { crew } = context;
  const stopAll = async (): Promise<Answer> => {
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
      run: () => changing(context, "Removing...", (options) => removeWorktrees(crew, options)),
    },
  };
  const removeElsewhere: Row = {
    label: "Remove other sessions' finished worktrees",
    about: "Those of closed sessions whose work is applied or empty. Patches stay.",
    action: {
      verb: "remove",
      question: "Remove every worktree of a closed session whose work is applied or empty?",
      run: () => changing(context, "Removing...", (options) => removeOthers(crew, options)),
    },
  };
  return [
    ...(crew.children().every(hasEnded) ? [] : [stop]),
    ...(own.some(({ stored }) => isWorktree(stored)) ? [remove] : []),
    ...(others.some(({ stored, inUse }) => isWorktree(stored) && !inUse) ? [removeElsewhere] : []),
  ];
}

function leftoversRow(context: PageContext, item: MeasuredItem): Row {
  const { address, name, path } = item.stored;
  return {
    key: `${address} leftovers`,
    label: `${name} leftovers`,
    value: sizeText(context.pages.theme, item),
    about: `Ignored files that a removal set aside in ${path}`,
    action: {
      verb: "delete",
      question: `Delete the leftovers of ${address}? There is no other copy of them.`,
      run: () => changing(context, "Deleting...", () => deleteLeftovers(context.crew, address)),
    },
  };
}

function ownRow(context: PageContext, item: MeasuredItem): Row {
  const { pages } = context;
  const { kind, name, path } = item.stored;
  if (kind === "leftovers") return leftoversRow(context, item);
  const action = { verb: "open", run: () => pages.push(workerPage(context, name)) };
  return { label: name, value: sizeText(pages.theme, item), about: path, action };
}
