// On a disk whose folders keep no entry types, as on some NFS and FUSE mounts, where this user may mount one.
import { existsSync, mkdtempSync, realpathSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { listed } from "../../support/engine.js";
import { startPi } from "../../support/pi.js";
import { initRepo, inScope } from "../../support/repos.js";
import { aDiskWithoutEntryTypes } from "../../support/small-disk.js";
import { runWorkers } from "../../support/workers.js";

const check = (await inScope(aDiskWithoutEntryTypes)) ? test : test.skip;

check("names beyond ASCII are snapshotted, copied, captured, applied and deleted like any other", async (t) => {
  const disk = aDiskWithoutEntryTypes(t);
  const repo = initRepo(join(disk, "project"), { ".gitignore": "cache/\n", "ü/tracked.md": "1\n" });
  repo.write({ "ü/new.md": "2\n", "notes/ß.md": "3\n", "cache/ñ/ø": "4\n" });
  const agent = "---\nisolation: worktree\nworktreeIncludes: [cache]\n---\nWork.";
  const { pi, home } = await startPi(t, { cwd: repo.path, files: { "agents/copier.md": agent } });
  symlinkSync(mkdtempSync(join(disk, "records-")), join(home.agentDir, "crews"));

  const before = repo.files();
  const { w } = await runWorkers(pi, { w: "mkdir docs; echo a > docs/a.md; echo e > docs/é.md" }, "copier");
  t.true(realpathSync(w.tree.path).startsWith(disk));
  t.like(w.tree.files(), before);
  t.like(w.artifacts, { changed: listed("docs/a.md", "docs/é.md"), notInPatch: listed() });
  await pi.command("/crew apply w");
  t.deepEqual(repo.files(), w.tree.files());

  w.tree.write({ "late/è.md": "by hand\n" });
  t.regex(await pi.command("/crew remove w"), /^kept w.*late\/è\.md/s);
  w.tree.write({ late: null });
  t.regex(await pi.command("/crew remove w"), /^removed w/);
  await pi.quit();
  t.false(existsSync(dirname(w.tree.path)));
});
