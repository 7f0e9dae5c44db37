// Compares what a soak was promised with what the parent's session, the children's sessions and the disk hold.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const entriesOf = (file) => readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
const textOf = (content) => (typeof content === "string" ? content : content.map(({ text }) => text ?? "").join(""));
const isStopped = ({ status, error }) => status === "cancelled" || error?.code === "RUNTIME_LOST";
const losesMessages = ({ droppedMessages, droppedUserMessages, error }) =>
  droppedMessages || droppedUserMessages || error?.code === "RUNTIME_LOST";

export function audit(driver, sessionFile, repo) {
  const news = newsIn(entriesOf(sessionFile));
  const counts = { children: driver.children.size, runs: driver.runs };
  const problems = [];
  const count = (what, more = 1) => {
    counts[what] = (counts[what] ?? 0) + more;
  };

  for (const [name, child] of driver.children) {
    const expect = (holds, problem) => holds || problems.push(`${name}: ${problem}`);
    const own = (kind) => news[kind].filter((item) => item.name === name);
    const results = own("results");
    const runs = results.map(({ run }) => run).toSorted((one, other) => one - other);
    // A stop can drop, and a reload keep back, the message that would have started one more run.
    const before = (run) => results.findLast((result) => result.run < run) ?? {};
    const forgone = (run) => !runs.includes(run) && losesMessages(before(run));
    const promised = [...child.runs].filter((run) => !forgone(run));
    expect(String(runs) === String(promised), `results came for runs [${runs}], not [${promised}]`);
    if (results.length === 0) continue;
    for (const { status, error } of results) {
      count(`runs ${error?.code ?? status}`);
      expect(error?.code !== "EXECUTION_FAILED" || /was refused|Overloaded/.test(error.message), error?.message);
    }

    const did = deedsOf(join(results[0].outputPath, "../../../sessions/conversation.jsonl"));
    // A question can be overtaken by a message that happens to answer it, or by the end of its run.
    const mayMiss = { messages: 0, questions: child.chanceAnswers + results.filter(isStopped).length };
    for (const [kind, said] of Object.entries({ messages: did.notified, questions: did.asked })) {
      count(kind, said.length);
      const times = said.map((id) => own(kind).filter(({ text }) => text === id).length);
      const missed = times.filter((each) => each === 0).length;
      expect(Math.max(0, ...times) <= 1 && missed <= mayMiss[kind], `its ${kind} were delivered [${times}] times`);
    }

    // What a reload kept back, a rewind drops. No result counts the user's messages that were kept back.
    const { keptMessages = 0, error } = results.at(-1);
    const dropped = (field) => results.reduce((sum, result) => sum + (result[field] ?? 0), 0);
    for (const [messages, ownedUp, mayBeMore] of [
      [child.sent, dropped("droppedMessages") + keptMessages, child.rewound],
      [child.told, dropped("droppedUserMessages"), child.rewound || error?.code === "RUNTIME_LOST"],
    ]) {
      const arrivals = messages.map((message) => did.heard.split(message).length - 1);
      const missing = arrivals.filter((times) => times === 0).length;
      expect(Math.max(0, ...arrivals) <= 1, `its messages arrived [${arrivals}] times`);
      expect(
        mayBeMore ? missing >= ownedUp : missing === ownedUp,
        `${missing} messages never arrived, and its results own up to ${ownedUp}`,
      );
      count("messages dropped by a stop", missing);
    }

    count("files written", did.wrote.length);
    for (const problem of lostWork(did.wrote, results, child, repo)) expect(false, problem);
  }
  return { counts, problems };
}

function newsIn(entries) {
  const reports = entries
    .map(({ customType, details, message }) => (customType === "crews-news" ? details : message?.details))
    .filter((details) => details?.results);
  const all = (kind) => reports.flatMap((report) => report[kind]);
  return { results: all("results"), messages: all("messages"), questions: all("questions") };
}

/** What a child heard, and those of its calls that succeeded. A fork's inheritance is not its own. */
function deedsOf(file) {
  const all = existsSync(file) ? entriesOf(file) : [];
  const entries = all.slice(all.findLastIndex(({ customType }) => customType === "crews-fork-point") + 1);
  const messages = entries.flatMap(({ type, message, content }) =>
    type === "custom_message" ? { role: "user", content } : (message ?? []),
  );
  const said = (role) => messages.filter((message) => message.role === role && !message.isError);
  const succeeded = new Set(said("toolResult").map(({ toolCallId }) => toolCallId));
  const calls = said("assistant").flatMap(({ content }) => content.filter(({ id }) => succeeded.has(id)));
  const text = (role) =>
    said(role)
      .map(({ content }) => textOf(content))
      .join("\n");
  return {
    heard: text("user"),
    notified: calls.flatMap((each) => (each.name === "notify_parent" ? each.arguments.message : [])),
    asked: calls.flatMap((each) => (each.name === "ask_parent" ? each.arguments.question : [])),
    wrote: [...text("toolResult").matchAll(/^wrote (\d+) in (\S+)$/gm)].flatMap(([, files, id]) =>
      Array.from({ length: Number(files) }, (_, index) => `out/${id}/${index + 1}`),
    ),
  };
}

/**
 * Every file must be in the latest patch or the checkout, and in the checkout if a result that holds it is applied.
 * After a rewind, any patch will do.
 */
function* lostWork(wrote, results, { rewound, stack }, repo) {
  const pathsIn = (patch) =>
    [...readFileSync(patch, "utf8").matchAll(/^\+\+\+ b\/(out\/.*)$/gm)].map(([, path]) => path);
  const runs = join(results[0].outputPath, "../..");
  const patches = readdirSync(runs)
    .toSorted((one, other) => one - other)
    .map((run) => join(runs, run, "changes.patch"))
    .filter(existsSync);
  const saved = new Set((rewound ? patches : patches.slice(-1)).flatMap(pathsIn));
  const unsaved = wrote.filter((path) => !saved.has(path) && !repo.has(path));
  if (unsaved.length > 0) yield `${unsaved.length} files are in no patch, such as ${unsaved[0]}`;
  if (stack.rewound) return;

  const applied = results.filter(
    ({ name, run, artifacts }) =>
      artifacts && [artifacts.commit, `${name} ${run}`].some((id) => stack.applied.includes(id)),
  );
  const absent = applied.flatMap(({ artifacts }) => pathsIn(artifacts.patchPath)).filter((path) => !repo.has(path));
  if (absent.length > 0) yield `${absent.length} applied files are not in the checkout, such as ${absent[0]}`;
}
