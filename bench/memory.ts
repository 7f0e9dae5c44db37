// The engine alone in a process, so that no baseline's garbage counts: 4 worktrees from the snapshot to the removal.
import { randomUUID } from "node:crypto";
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { childPlace, sessionPlace } from "../src/engine/storage.ts";
import { finishDeleting } from "../src/engine/working-copy/copy/trash.ts";
import { watchCheckout } from "../src/engine/working-copy/watch.ts";
import { createWorktree } from "../src/engine/worktree/creation/create.ts";
import { reserveWorktrees } from "../src/engine/worktree/creation/reservation.ts";
import { removeWorktree } from "../src/engine/worktree/removal/removal.ts";
import { captureResult } from "../src/engine/worktree/work/capture.ts";
import { timed } from "./measure.ts";
import { spreadSubfolders } from "./shell.ts";

const [checkout, records] = process.argv.slice(2);
const session = sessionPlace(checkout, join(records, "crews", "project"), randomUUID());
const places = ["a", "b", "c", "d"].map((name) => childPlace(session, name));
await spreadSubfolders(session.folder);
// As Pi does.
enableCompileCache();

const [sample] = await timed(async () => {
  const base = await reserveWorktrees(places.map((place) => ({ place, includes: [] })));
  const work = places.map(async (place) => {
    const [watch] = await Promise.all([watchCheckout(place), createWorktree(place, base)]);
    await Promise.all([captureResult(place, { run: 1, agent: "worker", task: "Change" }), watch.finish()]);
  });
  await Promise.all(work);
  for (const place of places) await removeWorktree(place, { own: true });
  await finishDeleting();
}, process.memoryUsage.rss());
console.log(JSON.stringify(sample));
