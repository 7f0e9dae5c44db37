// Compares what a soak was promised with what the parent's session, the children's sessions and the disk hold.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const entriesOf = (file) => readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
const textOf = (content) => (typeof content === "string" ? content : content.map(({ text }) => text ?? "").join(""));
const isStopped = ({ status, error }) => status === "cancelled" || error?.code === "RUNTIME_LOST";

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
    // A stop can drop, and a reload keep back, the message that would have started one more run. The result before it then says so.
    const { droppedMessages: droppedLast, keptMessages: kept = 0 } = results.at(-1) ?? {};
    const forgone = runs.length === child.runs - 1 && (droppedLast || kept) ? 1 : 0;
    const promised = Array.from({ length: child.runs - forgone }, (_, index) => index + 1);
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

    const arrivals = child.sent.map((message) => did.heard.split(message).length - 1);
    const missing = arrivals.filter((times) => times === 0).length;
    const dropped = results.reduce((sum, { droppedMessages = 0 }) => sum + droppedMessages, 0);
    expect(Math.max(0, ...arrivals) <= 1, `its messages arrived [${arrivals}] times`);
    expect(
      missing === dropped + kept,
      `${missing} messages never arrived, and its results own up to ${dropped + kept}`,
    );
    count("messages dropped by a stop", dropped);

    count("files written", did.wrote.length);
    for (const problem of lostWork(did.wrote, results, child.applied, repo)) expect(false, problem);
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

/** Every file must be in the latest patch, and in the checkout too if a result that holds it was applied. */
function* lostWork(wrote, results, applied, repo) {
  const saved = results.filter(({ artifacts }) => artifacts).toSorted((one, other) => one.run - other.run);
  const pathsIn = ({ artifacts }) =>
    [...readFileSync(artifacts.patchPath, "utf8").matchAll(/^\+\+\+ b\/(out\/.*)$/gm)].map(([, path]) => path);
  const latest = new Set(saved.length > 0 ? pathsIn(saved.at(-1)) : []);
  const unsaved = wrote.filter((path) => !latest.has(path));
  if (unsaved.length > 0) yield `${unsaved.length} files are in no patch, such as ${unsaved[0]}`;

  const landed = saved.filter(({ artifacts }) => applied.includes(artifacts.commit)).flatMap(pathsIn);
  const absent = landed.filter((path) => !repo.has(path));
  if (absent.length > 0) yield `${absent.length} applied files are not in the checkout, such as ${absent[0]}`;
}
