import { channel } from "node:diagnostics_channel";

const steps = channel("pi-crews:step");

/** Marks a point after which a crash leaves a state of its own. Tracers, and the kill tests, subscribe to these. */
export function crashPoint(step: string): void {
  steps.publish(step);
}
