// pi-crews as an extension whose clock moves only with `/pass <minutes>`.
import piCrews from "../../src/index.ts";
import { ManualClock } from "./manual-clock.js";

export default (pi) => {
  const clock = new ManualClock();
  piCrews(pi, clock);
  pi.registerCommand("pass", { handler: (minutes) => clock.advance(minutes * 60_000) });
};
