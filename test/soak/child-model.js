// What children do in a soak. Each thing that they say or write carries an id, which the audit follows.
import { bash, call, failure } from "../../scripts/scripted/replies.ts";
import { chanceFrom } from "./chance.js";

const TALK = { notify: 4, read: 4, retry: 1 };
const WORK = { ...TALK, write: 8, slow: 2, background: 1, contend: 1 };
const ENDINGS = { finish: 7, ask: 2, fail: 1 };

export function childReplies(model, size, seed) {
  const children = new Map();
  return ({ from, briefing, tools }) => {
    // Each request holds a whole conversation, and the model would keep them all.
    model.requests.length = 0;
    if (from !== "child") return "Done.";
    const name = /^You are ([\w-]+)\.$/m.exec(briefing)[1];
    if (!children.has(name)) children.set(name, { chance: chanceFrom(`${seed} ${name}`), steps: 0 });
    const child = children.get(name);
    const { below, weighted } = child.chance;
    const id = `${name}.${++child.steps}`;

    const replies = {
      notify: () => call("notify_parent", { message: id, important: below(4) === 0 }),
      read: () => call("read", { path: "README.md" }),
      retry: () => failure("Overloaded", 503),
      write: () => {
        const files = 1 + below(size.files);
        const loop = `for n in $(seq ${files}); do echo ${id} > out/${id}/$n; done`;
        return bash(`mkdir -p out/${id} && ${loop} && echo "wrote ${files} in ${id}"`);
      },
      slow: () => bash("seq 1000; sleep 0.5"),
      background: () => bash("nohup sleep 600 >/dev/null 2>&1 &"),
      contend: () => bash(`echo ${id} > shared.txt`),
      finish: () => `Finished at ${id}.`,
      ask: () => call("ask_parent", { question: id }),
      fail: () => failure("The request was refused"),
    };
    const working = tools.includes("write") ? WORK : TALK;
    return replies[weighted(below(size.steps) === 0 ? ENDINGS : working)]();
  };
}
