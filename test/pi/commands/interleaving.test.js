// Random histories in which a user and two children use git freely, between applies, undos and refreshes.
import { rmSync } from "node:fs";
import test from "ava";
import { seeded } from "../../support/edits.js";
import { CHILD_STEPS, USER_STEPS } from "../../support/git-steps.js";
import { History } from "../../support/history.js";
import { startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";

/** A few histories that together meet every kind of step and outcome. A change to the steps needs a new choice. */
const SEEDS = [12, 13, 16, 27, 28, 30, 33, 41];
const isWidened = "PI_CREWS_SEED" in process.env || "PI_CREWS_RUNS" in process.env;
const OUTCOMES = [
  "apply: applied",
  "apply: already_applied",
  "apply: named a change as not written",
  "apply: wrote a change again",
  "apply: wrote beside hidden lines",
  "apply: refused for an overlap",
  "apply: refused for another branch",
  "apply: refused for a stopped rebase",
  "apply: refused for the child's unfinished work",
  "undo: undone",
  "undo: refused",
  "refresh: clean",
  "refresh: conflict",
];

/** Leaves no file, branch, stash or worktree of the last history, and starts a session without its children. */
async function startOver(pi, repo) {
  await pi.send("new_session");
  pi.model.requests.length = 0;
  for (const worktree of repo.worktrees()) repo.git("worktree", "remove", "--force", worktree);
  rmSync(repo.at(".git/rebase-merge"), { recursive: true, force: true });
  repo.git("symbolic-ref", "HEAD", "refs/heads/main");
  repo.gitBytes(["update-ref", "--stdin"], {
    input: repo
      .refs()
      .map((ref) => `delete ${ref}\n`)
      .join(""),
  });
  repo.git("read-tree", "--empty");
  repo.git("clean", "-fdxq");
}

/** Plays one history for each seed in one Pi, and returns those that failed. Even seeds have the lossy filter. */
async function playAll(t, seeds, met) {
  const repo = aRepo(t, null);
  const { pi } = await startPi(t, { cwd: repo.path });
  const failures = [];
  for (const seed of seeds) {
    const history = new History({ pi, repo, seed, filter: seed % 2 === 0, met });
    await history.play().catch((error) => {
      const why = error.code === "ERR_ASSERTION" ? error.message : error.stack;
      failures.push([`PI_CREWS_SEED=${seed} PI_CREWS_RUNS=1: ${why}`, ...history.script].join("\n"));
    });
    await startOver(pi, repo);
    t.timeout(180_000);
  }
  return failures;
}

test("whatever the user and two children do with git, nothing is lost, left out unsaid or refused for no reason", async (t) => {
  const { seed, numRuns } = seeded(SEEDS.length);
  const seeds = isWidened ? Array.from({ length: numRuns }, (_, index) => seed + index) : SEEDS;
  const met = new Set();
  const halves = [seeds.slice(0, seeds.length / 2), seeds.slice(seeds.length / 2)].filter((half) => half.length > 0);
  const failures = (await Promise.all(halves.map((half) => playAll(t, half, met)))).flat();
  t.is(failures.length, 0, failures.join("\n\n"));

  if (isWidened) return;
  const kinds = [
    ...Object.keys(USER_STEPS).map((kind) => `user: ${kind}`),
    ...Object.keys(CHILD_STEPS).map((kind) => `child: ${kind}`),
    ...OUTCOMES,
  ];
  t.deepEqual(
    kinds.filter((kind) => !met.has(kind)),
    [],
  );
});
