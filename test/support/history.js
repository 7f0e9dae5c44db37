// One random history of a user and two children in a real Pi, judged after every step.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import fc from "fast-check";
import { CHILD_STEPS, startingCommands, USER_STEPS } from "./git-steps.js";
import { ChildOracle, changes, linesInHead, linesOnDisk, pathOf } from "./line-oracle.js";
import { bash, call } from "./pi.js";
import { WorkTree } from "./repos.js";

const STEPS = 22;
/** The lines in which an apply names files that lack a change of the child. */
const NOT_WRITTEN = /^Not written/;
/** Keeps the second side of each conflict, also of one inside another. */
const KEEP_OWN_SIDE = `perl -ni -e 'if (/^<{7}/) { $d++; $s ||= $d } elsif (/^={7}/) { $s = 0 if $s == $d } elsif (/^>{7}/) { $d-- } elsif (!$s) { print }' $(grep -l '^<<<<<<<' *)`;

export class History {
  /** What happened so far, as shell commands. Pi's answers are comments. */
  script = [];
  #pi;
  #repo;
  #seed;
  #filter;
  #met;
  #random;
  #tokens = 0;
  #children = [];
  #isRebasing = false;
  /** The files that the last apply wrote. Steps favour them, so that edits meet. */
  #lastWritten = [];

  /** `repo` is Pi's checkout, on a `main` with no commit. `met` collects the kinds of step and outcome. */
  constructor({ pi, repo, seed, filter, met }) {
    this.#pi = pi;
    this.#repo = repo;
    this.#seed = seed;
    this.#filter = filter;
    this.#met = met;
    this.#random = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 50 * STEPS });
  }

  async play() {
    for (const command of startingCommands({ filter: this.#filter })) assert(this.#shell(command));
    for (const kind of ["edit", "add", this.#filter ? "output" : "edit"])
      if (this.#pick([true, true, false])) this.#userStep(kind);
    await this.#spawn();
    for (let step = 0; step < STEPS; step++) {
      const child = this.#pick(this.#children);
      const { action } = this.#weighted({
        user: { weight: 7, action: () => this.#userStep(this.#weighted(USER_STEPS).kind) },
        spawn: { weight: this.#children.length < 2 ? 8 : 0, action: () => this.#spawn() },
        work: { weight: child.end ? 6 : 2, action: () => this.#continue(child, false) },
        refresh: { weight: child.end ? 0 : child.wasRefused ? 6 : 1, action: () => this.#continue(child, true) },
        apply: { weight: child.wasRefused ? 1 : 7, action: () => this.#apply(child) },
        undo: { weight: child.applies > 0 ? 3 : 0, action: () => this.#undo(child) },
      });
      await action();
    }
    // Chance alone rarely brings a stash back.
    if (!this.#repo.has(".git/refs/stash")) return;
    this.#userStep("stash pop");
    await this.#apply(this.#pick(this.#children));
  }

  #pick = (choices) => choices[this.#random.pop() % choices.length];

  #weighted(steps) {
    const possible = Object.entries(steps).filter(([, { needsFilter }]) => this.#filter || !needsFilter);
    return this.#pick(possible.flatMap(([kind, step]) => Array(step.weight).fill({ kind, ...step })));
  }

  #commandOf(step, author, tree) {
    const files = readdirSync(tree.path).filter((name) => !name.startsWith("."));
    const favoured = files.sort().flatMap((name) => Array(this.#lastWritten.includes(name) ? 3 : 1).fill(name));
    return step.command({ pick: this.#pick, token: `${author}-${++this.#tokens}`, files: favoured });
  }

  #comment(text) {
    this.script.push(text.replace(/^/gm, "#   "));
  }

  #shell(command) {
    const { status } = spawnSync("sh", ["-c", command], { cwd: this.#repo.path });
    this.script.push(status === 0 ? command : `${command} # fails`);
    return status === 0;
  }

  #branch() {
    return this.#repo.read(".git/HEAD");
  }

  #checkoutChanged(before, isExplained, author) {
    const after = linesOnDisk(this.#repo);
    for (const child of this.#children) if (child !== author) child.oracle.checkoutChanged(before, after, isExplained);
  }

  /** Returns whether the command had an effect. */
  #asUser(command, isExplained = false) {
    const before = linesOnDisk(this.#repo);
    const head = this.#repo.read(".git/logs/HEAD");
    const worked = this.#shell(command);
    this.#isRebasing = this.#repo.has(".git/rebase-merge");
    // This user gives up on a stash that conflicts.
    if (/stash|abort/.test(command) && this.#repo.git("ls-files", "--unmerged")) this.#shell("git reset -q --hard");
    this.#checkoutChanged(before, isExplained);
    const hasMoved = !command.startsWith("git stash") && this.#repo.read(".git/logs/HEAD") !== head;
    return worked && (hasMoved || changes(before, linesOnDisk(this.#repo)).length > 0);
  }

  #endRebase() {
    if (this.#isRebasing) this.#asUser("git rebase --abort");
  }

  #userStep(kind) {
    this.#endRebase();
    const step = USER_STEPS[kind];
    if (this.#asUser(this.#commandOf(step, "user", this.#repo), step.explains)) this.#met.add(`user: ${kind}`);
  }

  #start() {
    return { branch: this.#branch(), head: this.#repo.git("rev-parse", "HEAD") };
  }

  async #spawn() {
    this.#endRebase();
    const name = `${"xy"[this.#children.length]}${this.#seed}`;
    const child = { name, oracle: new ChildOracle(linesOnDisk(this.#repo)), start: this.#start(), applies: 0 };
    this.#children.push(child);
    this.script.push(`# spawn_agent ${name}`);
    const result = await this.#run(
      child,
      false,
      call("spawn_agent", { tasks: [{ agent: "worker", name, task: "Work." }] }),
    );
    assert.equal(result.status, "completed");
  }

  async #continue(child, refresh) {
    if (refresh) this.#endRebase();
    const { name } = child;
    this.script.push(`# send_agent ${name}${refresh ? " with refresh" : ""}`);
    const mayRefuse = refresh && child.oracle.overlapsWith(linesOnDisk(this.#repo));
    const files = child.tree.files();
    const result = await this.#run(
      child,
      refresh,
      call("send_agent", { name, message: "Go on.", refresh }),
      call("wait_agent", { names: [name] }),
    );
    child.wasRefused = false;
    if (result.status === "completed") return;
    assert(mayRefuse, "The run failed, though no edits overlap");
    assert.deepEqual(child.tree.files(), files, "A refused refresh changed the worktree");
  }

  /** Has the parent make `calls`, while the child's model takes its commands from `#commands`. */
  async #run(child, refresh, ...calls) {
    const files = this.#repo.files();
    let commands;
    let failure;
    this.#pi.model.otherwise = ({ from, latest }) => {
      if (from !== "child") return "Done.";
      try {
        commands ??= this.#commands(child, refresh && latest.join("\n"));
        const { done, value } = commands.next(latest.join("\n"));
        return done ? "Done." : bash(value);
      } catch (error) {
        failure = error;
        return "Done.";
      }
    };
    const { results } = await this.#pi.prompt(`Make ${calls[0].call.id}.`, ...calls, "Done.");
    const { text, details } = results.at(-1);
    this.#comment(
      text
        .split("\n")
        .filter((line) => !/^(##|`|Done|Worktree|Commit|Cost|$)/.test(line))
        .join("\n"),
    );
    if (failure) throw failure;
    assert.deepEqual(this.#repo.files(), files, "A run changed the checkout");
    return details.results[0];
  }

  *#asChild(child, command) {
    const output = yield `{ ${command}; } >/dev/null 2>&1; echo "status $?"`;
    const worked = output.includes("status 0");
    this.script.push(`(cd "$${child.name}" && ${command})${worked ? "" : " # fails"}`);
    return worked;
  }

  /** Yields the commands of one run, and gets the output of each. */
  *#commands(child, refreshNotice) {
    child.tree ??= new WorkTree((yield "pwd").trim());
    const { tree, oracle } = child;
    if (refreshNotice) yield* this.#settleRefresh(child, refreshNotice);
    if (child.end) {
      yield* this.#asChild(child, child.end.command);
      oracle.discarded(child.end.before, linesOnDisk(tree));
      child.end = undefined;
    }
    const steps = Array.from({ length: this.#pick(refreshNotice ? [0, 1] : [0, 1, 2, 3]) }, () =>
      this.#weighted(CHILD_STEPS),
    );
    steps.splice(this.#pick([0, steps.length]), 0, { kind: "edit", ...CHILD_STEPS.edit });
    for (const step of steps) {
      const before = linesOnDisk(tree);
      const worked = yield* this.#asChild(child, this.#commandOf(step, child.name, tree));
      const isOpen = step.marker && existsSync(tree.gitPath(step.marker));
      if (step.marker ? isOpen : worked) this.#met.add(`child: ${step.kind}`);
      if (isOpen) {
        child.end = { command: step.end, before };
        return;
      }
      if (worked && step.effect === "moved") oracle.moved(linesInHead(tree), linesOnDisk(tree));
      else oracle[worked && step.effect === "edited" ? "edited" : "discarded"](before, linesOnDisk(tree));
    }
  }

  *#settleRefresh(child, notice) {
    this.#comment(notice);
    const hasMarkers = [...linesOnDisk(child.tree).values()].some((text) => text.includes("<<<<<<<"));
    if (hasMarkers) yield* this.#asChild(child, KEEP_OWN_SIDE);
    this.#met.add(hasMarkers ? "refresh: conflict" : "refresh: clean");
    const isNamed = (path) =>
      notice.split("\n").some((line) => line.includes(path) && !line.includes("Between conflict markers"));
    child.oracle.judgeRefresh(linesOnDisk(this.#repo), linesOnDisk(child.tree), isNamed);
    child.start = this.#start();
  }

  /** Runs an apply or an undo. Neither may touch the index or a ref, and one that says it wrote nothing must not have. */
  async #write(line, act) {
    const [state, before] = [this.#repo.state(), linesOnDisk(this.#repo)];
    this.script.push(`# ${line}`);
    const answer = await act();
    this.#comment(answer.text);
    const now = this.#repo.state();
    assert.deepEqual(now, answer.wrote ? { ...state, files: now.files } : state, `${line} changed what it must not`);
    return { ...answer, before, after: linesOnDisk(this.#repo) };
  }

  /** Why this apply must be refused, if it must. */
  #obstacle({ end, start }) {
    if (end) return "the child's unfinished work";
    if (this.#isRebasing) return "a stopped rebase";
    const lacksStart = () => this.#repo.tryGit("merge-base", "--is-ancestor", start.head, "HEAD").status !== 0;
    return this.#branch() !== start.branch && lacksStart() ? "another branch" : undefined;
  }

  async #apply(child) {
    const { name, oracle } = child;
    const { text, state, before, after } = await this.#write(`apply_agent ${name}`, async () => {
      const { text, details, isError } = await this.#pi.call("apply_agent", { name });
      const state = isError ? "refused" : details.state;
      return { text, state, wrote: state === "applied" };
    });
    const obstacle = this.#obstacle(child);
    child.wasRefused = state === "refused" || state === "conflict";
    if (child.wasRefused) {
      const hasReason = obstacle || this.#branch() !== child.start.branch || oracle.overlapsWith(before);
      assert(hasReason, "The apply was refused, though no edits overlap");
      this.#met.add(`apply: refused for ${obstacle ?? "an overlap"}`);
      return;
    }
    assert(state === "already_applied" || !obstacle, `The apply wrote in spite of ${obstacle}`);
    const isNamed = (path) => text.split("\n").some((line) => NOT_WRITTEN.test(line) && line.includes(path));
    const { named, writtenAgain } = oracle.judgeApply(before, after, isNamed);
    this.#checkoutChanged(before, false, child);
    this.#met.add(`apply: ${state}`);
    if (named > 0) this.#met.add("apply: named a change as not written");
    if (writtenAgain > 0) this.#met.add("apply: wrote a change again");
    const written = changes(before, after).map(({ line }) => pathOf(line));
    if (written.some((path) => before.has(`${path}:out`))) this.#met.add("apply: wrote beside hidden lines");
    if (state !== "applied") return;
    this.#lastWritten = written;
    child.applies++;
    child.appliedOn = this.#branch();
  }

  async #undo(child) {
    const line = `/crew undo ${child.name}`;
    const { wrote, before, after } = await this.#write(line, async () => {
      const text = await this.#pi.command(line);
      return { text, wrote: text.startsWith("Undid") };
    });
    this.#met.add(wrote ? "undo: undone" : "undo: refused");
    if (!wrote) {
      const hasReason = !child.oracle.isUndoable(before) || this.#branch() !== child.appliedOn;
      assert(hasReason, "The undo was refused, though all that the apply wrote is there");
      return;
    }
    child.oracle.judgeUndo(before, after);
    child.applies--;
  }
}
