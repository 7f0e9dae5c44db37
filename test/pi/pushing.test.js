// A worker's `git push`, which would publish the user's uncommitted work along with its own.
import { join } from "node:path";
import test from "ava";
import { startPi } from "../support/pi.js";
import { aRepo, tempFolder } from "../support/repos.js";
import { runAgain, runWorkers } from "../support/workers.js";

async function withRemote(t) {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const remote = join(tempFolder(t), "remote.git");
  repo.git("clone", "--quiet", "--bare", ".", remote);
  repo.git("remote", "add", "origin", remote);
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const published = () => repo.git("ls-remote", "origin");
  const output = ({ task }) => model.childRequests(task).at(-1).latest.join();
  return { repo, remote, pi, published, output };
}

test("a push of uncommitted work is refused however it is spelt, and nothing else is", async (t) => {
  const { repo, remote, pi, published, output } = await withRemote(t);
  repo.git("remote", "add", "both", remote);
  repo.git("config", "remote.both.pushurl", remote);
  repo.git("config", `url.${remote}.pushInsteadOf`, "short:");
  repo.write({ "private-notes.txt": "mine\n", ".env": "KEY=1\n" });
  const before = published();
  const pushes = [
    ...["origin", remote, `file://${remote}`, "both", "short:"].map((to) => `git push ${to} HEAD:refs/heads/new`),
    "git push --mirror origin",
    `git worktree add -q --detach ${tempFolder(t)}/own && git -C "$_" push origin HEAD:refs/heads/new`,
    "git push --no-verify --force --no-follow-tags origin HEAD:refs/heads/new",
    "mkdir deep && (cd deep && git -c push.followTags=false push origin HEAD:refs/heads/new)",
  ];
  const scratch = tempFolder(t);
  const { fix } = await runWorkers(pi, {
    fix: `echo 2 > a.txt; git add --all; git commit -qm Fix; git ls-files; ${pushes.join("; ")}
      git fetch -q both && git fetch -q origin && echo fetched
      git init -q --bare ${scratch}/to && git clone -q ${remote} ${scratch}/from &&
        git -C ${scratch}/from push -q ${scratch}/to HEAD:refs/heads/test && echo pushed between others`,
  });
  t.is(output(fix).match(/Push refused: .* uncommitted work.* apply_agent with branch/g).length, pushes.length);
  t.regex(output(fix), /^a\.txt\nprivate-notes\.txt\n.*^fetched\npushed between others$/ms);
  t.is(published(), before);

  await pi.call("apply_agent", { name: "fix", branch: "new" });
  repo.git("push", "--quiet", "origin", "new");
  t.is(repo.git("-C", remote, "show", "new:a.txt"), "2");
  t.is(repo.git("-C", remote, "ls-tree", "--name-only", "new").trim(), "a.txt");
});

test("a worker may push while its base is the user's commit, whatever it was before a refresh", async (t) => {
  const { repo, pi, published, output } = await withRemote(t);
  const push = (branch) => `git push -q origin HEAD:refs/heads/${branch}`;
  const { fix } = await runWorkers(pi, { fix: push("clean") });
  repo.write({ "a.txt": "2\n" });
  await runAgain(pi, fix, push("dirty"), { refresh: true });
  t.regex(output(fix), /Push refused/);
  repo.git("commit", "--quiet", "--all", "--message", "Two");
  await runAgain(pi, fix, push("committed"), { refresh: true });
  t.deepEqual(published().match(/clean|dirty|committed/g), ["clean", "committed"]);
});

test("from a clean base, a push of all refs is refused, and so is one from a submodule with uncommitted work", async (t) => {
  const { repo, remote, pi, published, output } = await withRemote(t);
  for (const name of ["clean", "dirty"])
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", remote, name);
  repo.git("commit", "--quiet", "--message", "Submodules");
  repo.write({ "dirty/private-notes.txt": "mine\n" });
  const { fix } = await runWorkers(pi, { fix: "git push --mirror origin; git push origin 'refs/*:refs/*'" });
  t.is(output(fix).match(/Push refused: pushing all refs/g).length, 2);
  const push = (folder, branch) => `git -C ${folder} push -q origin HEAD:refs/heads/${branch}`;
  await runAgain(pi, fix, [push("dirty", "dirty"), push("clean", "clean"), push(".", "top")].join("; "));
  t.regex(output(fix), /Push refused: this submodule/);
  t.deepEqual(published().match(/clean|dirty|top|pi-crews/g), ["clean", "top"]);
});
