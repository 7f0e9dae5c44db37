// Takes leases and claims sessions in a process of its own. It answers each message with what the engine said.
import { Place } from "./engine.js";

let lease;
const ACTIONS = {
  lease(worktree, options) {
    lease = worktree.lease(options);
  },
  release: () => lease.release(),
  claim: (worktree) => worktree.session.claim(),
};

process.on("message", async ({ action, place, options }) => {
  try {
    await ACTIONS[action](Place.open(place).worktree, options);
    process.send("done");
  } catch (error) {
    process.send(error.reason ?? error.stack);
  }
});
process.send("ready");
