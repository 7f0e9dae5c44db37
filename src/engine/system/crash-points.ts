import { channel } from "node:diagnostics_channel";

/** The points after which a crash leaves a state of its own. The tests kill a process at each of them. */
export const CRASH_POINTS = [
  "snapshot:scanned",
  "snapshot:hashed",
  "snapshot:committed",
  "reservation:recorded",
  "reservation:held",
  "worktree:registered",
  "worktree:copied",
  "worktree:listed",
  "worktree:filled",
  "worktree:ready",
  "spare:recorded",
  "spare:adopted",
  "spare:prepared",
  "spare:moving",
  "capture:hashed",
  "capture:committed",
  "capture:written",
  "capture:recorded",
  "capture:held",
  "checkpoint:held",
  "update:journalled",
  "update:folder-made",
  "update:drafted",
  "update:changed",
  "update:written",
  "update:rolled-back",
  "apply:recorded",
  "refresh:indexed",
  "refresh:recorded",
  "refresh:moved",
  "rewind:begun",
  "rewind:indexed",
  "rewind:restored",
  "rewind:moved",
  "rewind:recorded",
  "removal:proved",
  "removal:saved",
  "removal:begun",
  "removal:renamed",
  "removal:confirmed",
  "removal:unregistered",
  "removal:left-over",
  "removal:refs-deleted",
  "removal:trashed",
  "removal:recorded",
] as const;

export type CrashPoint = (typeof CRASH_POINTS)[number];

const steps = channel("pi-crews:step");

/** Publishes that a point has been reached, for tracers and for the kill tests. */
export function crashPoint(point: CrashPoint): void {
  steps.publish(point);
}
