// Words an error for its reader: the cause, and then the next step.
import { CrewError, type ErrorCode, type Failure } from "../contract/errors.ts";
import {
  type Aftermath,
  type Attempt,
  EngineError,
  type Holder,
  listPaths,
  messageOf,
  type Problem,
} from "../engine/startup.ts";
import { barrierText } from "./changes.ts";
import { quoted } from "./cut.ts";
import { commandText, type Reader } from "./reader.ts";

/** An error of the crew or the engine keeps its own code, and any other gets `otherwise`. */
export function failureOf(
  error: unknown,
  otherwise: ErrorCode = "EXECUTION_FAILED",
  reader: Reader = "model",
): Failure {
  const code = error instanceof CrewError || error instanceof EngineError ? error.code : otherwise;
  return { code, message: errorText(error, reader) };
}

export function errorText(error: unknown, reader: Reader = "model"): string {
  if (!(error instanceof EngineError)) return messageOf(error);
  const text = problemText(error, reader);
  return error.aftermath ? `${aftermathText(error.aftermath, reader)}. ${text}` : text;
}

function aftermathText({ address, earlier, written, recorded }: Aftermath, reader: Reader): string {
  const undo = [address, ...earlier].map((each) => commandText(reader, `undo ${each}`)).join(", then ");
  if (written === "some") return `Only some files were written: ${undo} restores them`;
  const state = written === "all" ? "Every file was written" : "The checkout is as it was";
  return recorded ? state : `${state}, but that is not on record: run ${undo} before you apply again`;
}

const mebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20).toLocaleString("en")} MiB`;

function quotedPaths(all: string[]): string {
  const { paths, omitted } = listPaths(all);
  return paths.map((path) => JSON.stringify(path)).join(", ") + (omitted > 0 ? ` and ${omitted} more` : "");
}

const notWritten = (cause: string, paths: string[], next: string): string =>
  `Nothing was written: ${cause} (${quotedPaths(paths)}). ${next}`;

function attemptText(attempt: Attempt, subject: string, begun: boolean): string {
  return {
    snapshot: `Could not take a snapshot of ${subject}`,
    create: `Could not make the worktree of ${subject}`,
    capture: `Could not save the work of ${subject}, which is still in its worktree`,
    refresh: `Could not refresh the worktree of ${subject}`,
    rewind: `Could not rewind ${subject}`,
    remove: `Could not remove the worktree of ${subject}`,
    apply: begun ? "The apply stopped" : "Nothing was written",
    branch: "No branch was made",
    undo: "The undo is not finished",
    "record-undo": "The files are restored, but the undo is not on record",
  }[attempt];
}

export function sessionOpenText(holder: Holder): string {
  const wayOut = `If no Pi has that session open, delete ${holder.file}`;
  const why = (): string => {
    if (holder.state === "unreadable") return `its owner files cannot be read (${holder.why})`;
    if (holder.state === "damaged") return `its owner file is damaged or from another version. ${wayOut}`;
    if (holder.state === "unreachable")
      return `process ${holder.pid} on ${holder.host} opened it, and cannot be checked from here. ${wayOut}`;
    return `it belongs to Pi process ${holder.pid} (owner file ${holder.file}). Use /crew there, or quit that Pi`;
  };
  return `Its session counts as open: ${why()}`;
}

const processText = (holder: Holder | undefined): string =>
  holder && "pid" in holder ? ` (process ${holder.pid} on ${holder.host})` : "";

function leasedText({ address, users, elsewhere }: Problem<"leased">): string {
  const subject = `The worktree of ${address}`;
  if (elsewhere && elsewhere.state !== "running")
    return `${subject} is held by a process that cannot be checked from here${processText(elsewhere)}. If it has ended, delete ${elsewhere.file}`;
  if (users.length === 0)
    return `${subject} is being applied, rewound or removed${processText(elsewhere)}. Try again when that is done.`;
  if (!elsewhere && users.length === 1 && users[0] === address)
    return `${address} has not finished its run. Wait for it to end, or cancel it.`;
  return `${subject} is in use by ${users.join(", ")}${processText(elsewhere)}. Wait for the run to end, or cancel it.`;
}

const LOCKED_FOR = {
  checkout: "reading or writing this checkout",
  "worktree-list": "changing worktrees of this repository",
  session: "removing a worktree of that session",
};

function problemText({ problem, cause, aftermath }: EngineError, reader: Reader): string {
  const command = (words: string): string => commandText(reader, words);
  const [list, start, startAnew] =
    reader === "shell"
      ? ["pi-crews list", "Run pi-crews", "Make a new one with pi-crews new."]
      : ["/crew", "Start Pi", "Spawn a new child to go on."];
  // A worktree that the command made has no child to ask.
  const inWorktree = (deed: string): string =>
    reader === "shell"
      ? `In the worktree, ${deed}. Then try again.`
      : `Send the child a message without refresh, to ${deed}. Then try again.`;
  switch (problem.reason) {
    case "no-git":
      if (!problem.folder) return "A worktree needs git 2.34 or later, and none is on the PATH. Install git.";
      return `Cannot run git in ${problem.folder} (${messageOf(cause)}). Check that the folder exists, and that git 2.34 or later is on the PATH.`;
    case "old-git": {
      const purpose = problem.neededFor === "merge" ? "This takes a merge, which" : "A worktree";
      return `${purpose} needs git 2.${problem.minor} or later, and the one on the PATH is ${problem.found}. Upgrade git.`;
    }
    case "git-failed": {
      const { args, folder, stderr, signal, exitCode } = problem;
      return `git ${args.find((arg) => !arg.startsWith("-"))} failed in ${folder}: ${stderr || `it ended with ${signal ?? exitCode}`}`;
    }
    case "native-windows":
      return `Worktrees do not work on native Windows. ${start} in WSL${reader === "shell" ? "" : ', or use an agent without "isolation: worktree"'}.`;
    case "no-repository":
      if (problem.clones.length > 0)
        return `A worktree needs a git repository, and ${problem.folder} is only a folder that holds some: ${quotedPaths(problem.clones)}. ${start} in one of them${reader === "shell" ? "" : ', or use an agent without "isolation: worktree"'}. (${errorText(cause)})`;
      if (reader === "shell")
        return `${problem.folder} is not in a git repository. Run pi-crews in one. (${errorText(cause)})`;
      return `A worktree needs a git repository, and ${problem.folder} cannot be opened as one. Run "git init" there, or use an agent without "isolation: worktree". (${errorText(cause)})`;
    case "unreadable-location":
      return `Cannot read git's description of ${JSON.stringify(problem.folder)}. If a folder name on that path holds a line break, rename it.`;
    case "unknown-store":
      return `PI_CREWS_STORE is ${JSON.stringify(problem.value)}. Set it to "git" or "libgit2", or unset it.`;
    case "no-libgit2":
      return `PI_CREWS_STORE asks for libgit2, but ${problem.why}. Unset it to use git's own commands.`;
    case "engine-failed":
    case "disk-full": {
      const attempt = attemptText(problem.attempt, problem.subject, aftermath !== undefined);
      const next = problem.reason === "disk-full" ? "Free some disk space" : "Fix that";
      return `${attempt}: ${errorText(cause).replace(/\.$/, "")}. ${next}, then try again.`;
    }
    case "no-room":
      return `The worktrees need ${mebibytes(problem.neededBytes)}, and the disk of ${problem.folder} has ${mebibytes(problem.freeBytes)} free. Free some space, for example with ${command("remove")}, or ask for fewer at once.`;
    case "not-utf8":
      return `${problem.file} is not UTF-8 text. Save it as UTF-8.`;
    case "includes-too-large":
      return `Copying ${quotedPaths(problem.paths)} needs ${mebibytes(problem.neededBytes)}, and the disk of ${problem.folder} has ${mebibytes(problem.freeBytes)} free. Free some space, or list less in the agent's worktreeIncludes.`;
    case "untracked-too-large": {
      const { fileBytes, bytes, files } = problem.limits;
      const limits = `${mebibytes(fileBytes)} a file, and ${mebibytes(bytes)} or ${files.toLocaleString("en")} files in all`;
      const largest = problem.largest
        .slice(0, 5)
        .map(
          (each) =>
            `${JSON.stringify(each.path)} (${each.files > 1 ? `${each.files} files, ` : ""}${mebibytes(each.bytes)})`,
        );
      return `The checkout has more untracked content than a snapshot takes (${limits}). The largest: ${largest.join(", ")}. Add them to .gitignore or .git/info/exclude, then try again.`;
    }
    case "damaged-record":
      return `${problem.file} is damaged, so nothing was changed. Restore it from a backup, or move it away and try again.`;
    case "newer-record":
      return `${problem.file} was written by a newer pi-crews. Upgrade pi-crews to use it.`;
    case "records-unwritable":
      return `Cannot write to ${problem.folder} (${messageOf(cause)}). Make that folder writable, then try again.`;
    case "leftover-differs":
      return `The removal is not finished: the copy of ${JSON.stringify(problem.path)} for the leftovers differs from the file, which is still in ${problem.folder}. End any program that writes to it, then remove again.`;
    case "root-unwritable":
      if (problem.configured)
        return `worktreeRoot is ${problem.folder}, which cannot be written to (${messageOf(cause)}). Name another folder in crews.yml, or remove the setting.`;
      return `Worktrees can lie neither beside the checkout nor in ${problem.folder} (${messageOf(cause)}). Name a folder for them as worktreeRoot in crews.yml.`;
    case "root-in-checkout":
      return `worktreeRoot is ${problem.folder}, which lies inside the checkout ${problem.checkout}. Name a folder outside it in crews.yml, or remove the setting.`;
    case "lock-held": {
      const { holder, file, lock } = problem;
      const wayOut =
        holder && holder.state !== "running"
          ? ` If no such process runs, delete ${file}; it expires after ten minutes.`
          : "";
      return `Another Pi process${processText(holder)} is ${LOCKED_FOR[lock]}. Try again shortly.${wayOut}`;
    }
    case "leased":
      return leasedText(problem);
    case "session-open":
      return sessionOpenText(problem.holder);
    case "changed-meanwhile":
      if (problem.path)
        return `${problem.path} was changed by something else just before it would have been written. Try again.`;
      return `Nothing was written: the files in ${problem.folder} keep changing. Try again when they are at rest.`;
    case "bad-name":
      return `${quoted(problem.name)} cannot be a name. Use up to 64 lower-case letters, digits, - and _, starting with a letter or digit.`;
    case "bad-session":
      return `${quoted(problem.sessionId)} cannot be a session id. Use letters, digits, - and _.`;
    case "bad-address":
      return `${quoted(problem.address)} is neither a ${reader === "shell" ? "worktree" : "child"}'s name nor <session id>/<name>. ${list} lists both.`;
    case "not-found":
      if (reader === "shell") return `This repository has no worktree ${quoted(problem.address)}. ${list} lists them.`;
      return `No other session of this project matches ${quoted(problem.address)}. ${list} lists their worktrees.`;
    case "ambiguous":
      return `${problem.matches.length} sessions match ${problem.address}, such as ${problem.matches.slice(0, 5).join(", ")}. Give more of the id.`;
    case "folder-in-use":
      return `${problem.folder} already holds the work of a child named ${problem.name}. Choose another name.`;
    case "no-worktree":
      if (problem.folder) return `${problem.address} has no worktree on record in ${problem.folder}. ${startAnew}`;
      return `${problem.address} has no worktree and no refs in this repository. ${list} lists those that exist.`;
    case "worktree-removed":
      return `The worktree of ${problem.address} ${problem.everMade ? "was removed" : "was never made"}. ${startAnew}`;
    case "not-our-worktree":
      return `${problem.path} is not a worktree of this project's repository, so nothing was changed. Look at it yourself, or ${start[0].toLowerCase()}${start.slice(1)} in the project that it came from.`;
    case "other-repository":
      return `${problem.address} worked on another repository. ${start} in ${problem.checkout} to use its result.`;
    case "other-checkout":
      return `${problem.address} was applied to another checkout, ${problem.checkout}. Undo it from there, or use git apply on the patch here.`;
    case "no-result":
      if (reader === "shell") return `${problem.address} has no saved result, and no worktree with changes to save.`;
      return `${problem.address} has no saved result. Wait for its run to end, or reopen its session to have its work saved.`;
    case "result-gone":
      return `Git no longer has the result of ${problem.address}, so no child can start on it. Apply it, then spawn without from.`;
    case "result-unsettled":
      return `${problem.address} left unfinished git work, such as a merge, so no child can start on its result. Have it finish that with send_agent first.`;
    case "base-gone":
      return `No branch was made: git no longer has the base of ${problem.address}. Apply the result and commit it, or use git apply on ${problem.file}`;
    case "bad-branch":
      return `${quoted(problem.branch)} cannot be a branch's name. Use one such as fix/login: not HEAD, with no "-" or "refs/" in front, and without spaces, "..", ".lock" or any of ~^:?*[\\.`;
    case "branch-taken":
      return `A branch ${quoted(problem.taken)} exists already${problem.taken === problem.branch ? "" : `, and git cannot have ${quoted(problem.branch)} beside it`}. Choose another name.`;
    case "no-identity":
      return `No branch was made: git has no name and email to commit with. ${reader === "model" ? "Ask the user to set" : "Set"} them with git config user.name and git config user.email, then try again.`;
    case "not-signed":
      return `No branch was made: commit.gpgSign is on, and signing failed. ${reader === "model" ? "Ask the user to unlock" : "Unlock"} or set up the signing key, then try again. (${errorText(cause)})`;
    case "patch-damaged":
      return `Nothing was written: git no longer has result ${problem.run} of ${problem.address}, and ${problem.file} is missing or has been changed. Restore that file, or use git apply on what is left of it.`;
    case "barred":
      return `Nothing was written: ${barrierText(problem.barrier, { ...problem, reader })}`;
    case "untouched-paths": {
      const { addresses, paths, touched } = problem;
      const choice =
        touched.length > 0 ? `Choose from ${quotedPaths(touched)}, or their folders.` : "It changes no file.";
      return `Nothing was written: the work of ${addresses.join(", ")} does not touch ${quotedPaths(paths) || "an empty list of paths"}. ${choice}`;
    }
    case "only-whole":
      return `Nothing was written: git no longer has the base of ${problem.address}, so its result can only be applied whole. Leave out the paths, or use git apply --include on its patch.`;
    case "named-twice":
      return `Nothing was written: ${problem.address} is named twice. Name each once.`;
    case "unsafe-path":
      return `Nothing was written: ${JSON.stringify(problem.path)} lies outside the repository or in its git directory. Read the patch before you use any of it.`;
    case "through-link":
      return notWritten(
        "the result would write through a symbolic link",
        problem.paths,
        "Replace the link with a folder, or have those files put elsewhere in the worktree.",
      );
    case "interrupted":
      return `Nothing was written: an earlier apply or undo of ${problem.address} was interrupted. Run ${command(`undo ${problem.address}`)} first.`;
    case "no-checkpoint":
      return `Nothing was written: ${problem.address} has no checkpoint of that step to go back to. Choose another step.`;
    case "copy-damaged":
      return `Nothing was written: the copy of ${problem.path} in ${problem.folder} is missing or damaged. Put it back, or apply again so that the checkout has the whole result, and take that back with git apply --reverse on the patch.`;
    case "in-the-way":
      return notWritten(
        `ignored files or submodules are in the way in ${problem.folder}`,
        problem.paths,
        "Move them, then try again.",
      );
    case "hidden-content":
      return notWritten(
        `content that a filter hides from git would be lost in ${problem.folder}`,
        problem.paths,
        `Take that content out of those files${reader === "shell" ? "" : ", or have the child do so without a refresh"}. Then try again.`,
      );
    case "staged-content":
      return notWritten(
        "the worktree has staged or unmerged content that differs from its files",
        problem.paths,
        inWorktree("git add or unstage them"),
      );
    case "operation-under-way":
      return `Nothing was written: a git ${problem.operation} is under way in the worktree of ${problem.address}. ${inWorktree("finish or abort it")}`;
    case "refresh-interrupted":
      return `A refresh of ${problem.address} was interrupted, and ${JSON.stringify(problem.path)} has been edited since. Put it back from ${problem.copies}, or delete ${problem.journal} to keep the worktree as it is.`;
  }
}
