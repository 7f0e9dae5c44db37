import test from "ava";
import { cleanupSections } from "../../../src/ui/crew-screen/disk-sections.ts";
import { ListPage } from "../../../src/ui/crew-screen/list-page.ts";
import { Pages } from "../../../src/ui/crew-screen/pages.ts";
import { aScreenContext, plain } from "../../support/drawing.js";
import { kitty } from "../../support/tmux.js";

function aList(rows) {
  const notices = [];
  const pages = new Pages(aScreenContext(), { notify: (...notice) => notices.push(notice) });
  pages.push(new ListPage(pages, { header: () => [], sections: () => [{ rows }] }));
  const press = (key, kind = "press") => pages.handleInput(kitty(key, kind));
  return { pages, notices, press, shown: () => plain(pages.render(80, 24)).join("\n") };
}

test("an action shows its progress, ignores keys, and answers in the chat if the screen has closed", async (t) => {
  const { pages, notices, press, shown } = aList([{ label: "first" }, { label: "second" }]);
  const work = Promise.withResolvers();
  const acting = pages.act("Removing...", ({ onProgress }) => {
    onProgress({ step: "reading", done: 31_000, total: 78_000 });
    return work.promise;
  });
  press("down");
  t.regex(shown(), /→ first.*Removing\.\.\. reading 31,000 of 78,000 files$/s);
  pages.dispose();
  work.reject(new Error("The disk is full"));
  await acting;
  t.deepEqual(notices, [["The disk is full", "warning"]]);
});

test("a second Enter counts only as a new press on the row that asked", (t) => {
  const ran = [];
  const row = (label) => ({ label, action: { verb: "remove", question: "Sure?", run: () => ran.push(label) } });
  const rows = [row("first"), row("second")];
  const { press } = aList(rows);
  press("enter");
  rows.shift();
  press("enter");
  press("enter", "repeat");
  t.deepEqual(ran, []);
  press("enter");
  t.deepEqual(ran, ["second"]);
});

test("a question and its keys follow the list at once, however tall the terminal is", (t) => {
  const { press, shown } = aList([{ label: "first", action: { verb: "remove", question: "Sure?" } }]);
  press("enter");
  t.regex(shown(), /→ first\n─+\n Sure\?\n.*again remove/);
});

test("the cursor stops at the ends of a list", (t) => {
  const { press, shown } = aList([{ label: "first" }, { label: "second" }]);
  for (const [key, label] of [
    ["up", "first"],
    ["down", "second"],
    ["down", "second"],
    ["up", "first"],
  ]) {
    press(key);
    t.true(shown().includes(`→ ${label}`));
  }
});

test("the disk total waits for every size, and a worktree whose folder is gone has no row", (t) => {
  const item = (name, kind, bytes) => ({ stored: { name, kind }, bytes });
  const items = [item("api", "worktree", 2048), item("docs", "worktree"), item("gone", "refs")];
  const context = {
    pages: aList([]).pages,
    crew: { children: () => [], repository: { spares: { count: 0, bytes: 0 } } },
  };
  const disk = () => {
    const { title, rows } = cleanupSections(context, { own: { items }, others: { items: [] } }).at(-1);
    return plain([title, ...rows.map(({ label, value }) => `${label} ${value}`)]);
  };
  t.deepEqual(disk(), ["Disk used by worktrees: measuring…", "api 2.0 KiB", "docs measuring…"]);
  items[1].bytes = 1024;
  t.deepEqual(disk(), ["Disk used by worktrees: 3.0 KiB", "api 2.0 KiB", "docs 1.0 KiB"]);
});
