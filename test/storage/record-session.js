// `node test/storage/record-session.js` stores a session of this version in test/fixtures/. Run it once for a release
// that changes the records, on the oldest supported Pi, and keep the fixtures of earlier releases as they are.
// With PI_CREWS_TEST_PACKAGE, it stores a session of that copy.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PI, PiHome, ROOT } from "../../scripts/scripted/home.ts";
import { bash, call, held, write } from "../../scripts/scripted/replies.ts";
import { initRepo } from "../support/repos.js";
import { storeHome } from "../support/stored-session.js";

const recorded = process.env.PI_CREWS_TEST_PACKAGE ?? ROOT;
const home = await PiHome.create({ files: { "agents/worker.yml": "check: test -f notes.txt" } });
try {
  const repo = initRepo(home.cwd, {
    "notes.txt": "one\ntwo\nthree\n",
    "list.txt": "a\nb\nc\nd\ne\n",
    "old.txt": "old\n",
  });
  repo.write({ "draft.txt": "not committed\n", "list.txt": "mine before\nb\nc\nd\ne\n" });
  const { model } = home;
  const pi = home.rpc();
  const use = async (tool, args) => {
    const { isError, text } = await pi.call(tool, args);
    if (isError) throw new Error(text);
  };

  const edit = write("notes.txt", "ONE\ntwo\nthree\n");
  model.child("Edit the notes", edit, bash("git commit -qam 'Raise the first note'"), "Edited the notes.");
  model.child("Review it", "Approve: the first note is right.");
  model.child("Tidy the list", write("list.txt", "mine before\nb\nC\nd\ne\n"), bash("rm old.txt"), "Tidied it.");
  model.child("Try an idea", write("idea.txt", "idea\n"), "Tried it.");
  model.child("Add a file", write("added.txt", "added\n"), "Added the file.");
  model.child("Choose a colour", call("ask_parent", { question: "Red or blue?" }));
  const stuck = held();
  model.child("Never finish", bash("echo half > half.txt"), stuck);

  const landed = { agent: "worker", name: "landed", task: "Add a file" };
  await use("spawn_agent", { tasks: [{ agent: "worker", name: "waiting", task: "Edit the notes" }, landed] });
  await use("spawn_agent", { tasks: [{ agent: "reviewer", task: "Review it", target: "waiting" }] });
  await use("apply_agent", { name: "landed", remove: true });
  const merged = { agent: "worker", name: "merged", task: "Tidy the list" };
  await use("spawn_agent", { tasks: [merged, { agent: "worker", name: "dropped", task: "Try an idea" }] });
  repo.write({ "list.txt": "mine before\nb\nc\nd\nmine after\n" });
  await use("apply_agent", { name: "merged" });
  await pi.command("/crew remove dropped");
  await use("spawn_agent", { tasks: [{ agent: "scout", task: "Choose a colour" }] });
  await use("spawn_agent", { tasks: [{ agent: "worker", name: "stopped", task: "Never finish" }], background: true });
  await stuck.reached;
  await pi.quit();

  const { version } = JSON.parse(readFileSync(join(recorded, "package.json"), "utf8"));
  const files = storeHome(home, { "{{pi}}": PI, "{{package}}": recorded });
  writeFileSync(join(ROOT, "test", "fixtures", `session-${version}.json`), `${JSON.stringify(files, null, 1)}\n`);
} finally {
  await home.dispose();
}
