// What `pi-crews list` shows.

import type { Failure } from "../contract/errors.ts";
import type { WorkState } from "../engine/startup.ts";
import { formatBytes } from "./amounts.ts";
import { printablePath } from "./terminal.ts";

/** One worktree, as `--json` prints it. */
export type InventoryRow = {
  address: string;
  name: string;
  /** A `missing` worktree has lost its folder without a removal, and still has its refs. */
  state: "ready" | "missing" | "removed";
  worktreePath: string | null;
  /** Of the latest result, if there is one. */
  work: WorkState | null;
  /** The worktree, its leftovers and its records together. */
  bytes: number;
  patchPath: string | null;
  leftoversPath: string | null;
  salvageRefs: string[];
  openInPi: boolean;
  error?: Failure;
};

const STATES = { ready: [], missing: ["folder gone, refs remain"], removed: ["removed"] };

function resultText({ work, patchPath, error }: InventoryRow): string {
  if (error) return "records unreadable";
  if (work) return `latest result ${work}`;
  return patchPath ? "has a result" : "no result saved";
}

function rowLines(row: InventoryRow): string[] {
  const facts = [
    ...STATES[row.state],
    resultText(row),
    formatBytes(row.bytes),
    ...(row.openInPi ? ["open in Pi"] : []),
  ];
  const places = [
    ["worktree", row.worktreePath],
    ["patch", row.worktreePath ? null : row.patchPath],
    ["leftovers", row.leftoversPath],
    ...row.salvageRefs.map((ref) => ["salvage", ref]),
  ];
  return [
    `${printablePath(row.address)}: ${facts.join(", ")}`,
    ...places.flatMap(([label, place]) => (place ? `  ${label}: ${printablePath(place)}` : [])),
  ];
}

export function inventoryText(rows: InventoryRow[]): string {
  return rows.flatMap(rowLines).join("\n") || "This repository has no worktrees. Make one with pi-crews new <name>.";
}
