import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import test from "ava";
import { aParent, extension, writeFiles } from "../support/children.js";
import { call, write } from "../support/pi.js";

const edit = (path) => call("edit", { path, edits: [{ oldText: "old", newText: "new" }] });
const REFUSED = /is outside your worktree/;

test.serial("write refuses every way of naming a place outside the worktree", async (t) => {
  const { open, worktree, home } = await aParent(t);
  const outside = join(home.folder, "outside");
  writeFiles(outside, { "deep/kept.txt": "old" });
  const link = (name, target) => symlinkSync(target, join(worktree.path, name));
  link("folder", outside);
  link("deep", join(outside, "deep"));
  link("file", join(outside, "deep/kept.txt"));
  link("dangling", join(outside, "new.txt"));
  link("chained", "dangling");
  link("upwards", "deep/../new.txt");
  link("a b", outside);
  const paths = [
    join(outside, "new.txt"),
    "../outside/new.txt",
    `${worktree.path}-beside/new.txt`,
    "~/outside/new.txt",
    pathToFileURL(join(outside, "new.txt")).href,
    ...["folder/new/new.txt", "file", "dangling", "chained", "upwards", "a\u00a0b/new.txt"],
  ];
  const child = await open({ inWorktree: true });
  const { results } = await child.does(paths.map((path) => write(path, "new")));
  for (const [index, path] of paths.entries()) t.regex(results[index], REFUSED, path);
  t.true(results[0].includes(worktree.path) && results[0].includes("ask the main agent"));
  t.deepEqual(readdirSync(outside, { recursive: true }), ["deep", join("deep", "kept.txt")]);
  t.is(readFileSync(join(outside, "deep/kept.txt"), "utf8"), "old");
});

test.serial("edit refuses a path that Pi would respell into a link that leads outside", async (t) => {
  const { open, worktree, home } = await aParent(t);
  writeFiles(home.cwd, { "kept.txt": "old" });
  const typedAs = { "it\u2019s": "it's", "cafe\u0301": "caf\u00e9", "1\u202fAM.txt": "1 AM.txt" };
  for (const name of Object.keys(typedAs)) symlinkSync(join(home.cwd, "kept.txt"), join(worktree.path, name));
  const { results } = await (await open({ inWorktree: true })).does(Object.values(typedAs).map(edit));
  t.is(results.length, 3);
  for (const result of results) t.true(result.endsWith(`your copy is ${join(worktree.path, "kept.txt")}.`), result);
  t.is(readFileSync(join(home.cwd, "kept.txt"), "utf8"), "old");
});

test.serial("every path inside works, from a subfolder of a worktree with an odd name behind a link", async (t) => {
  const { open, home } = await aParent(t);
  const real = join(home.folder, "l'\u00e9t\u00e9\u3000crew");
  writeFiles(real, { "pkg/old.txt": "old" });
  const path = join(home.folder, "link");
  symlinkSync(real, path);
  symlinkSync("../made/target.txt", join(real, "pkg/dangling"));
  mkdirSync(join(real, "made"));
  const landsAt = {
    "new/file.txt": "pkg/new/file.txt",
    "../top.txt": "top.txt",
    "..dots": "pkg/..dots",
    "@types/a.ts": "pkg/@types/a.ts",
    "./~/tilde": "pkg/~/tilde",
    [join(path, "absolute.txt")]: "absolute.txt",
    dangling: "made/target.txt",
  };
  const child = await open({ cwd: join(path, "pkg"), worktree: { path, checkout: home.cwd } });
  await child.does([...Object.keys(landsAt).map((given) => write(given, "new")), edit("old.txt")]);
  for (const file of [...Object.values(landsAt), "pkg/old.txt"]) t.is(readFileSync(join(real, file), "utf8"), "new");

  const direct = await open({ cwd: real, worktree: { path: real, checkout: home.cwd } });
  await direct.does(write(join(real, "direct.txt"), "new"));
  t.true(existsSync(join(real, "direct.txt")));
});

test.serial("the guard sees writes from scripts, and paths that another extension changed", async (t) => {
  const mover = extension((pi) =>
    pi.on("tool_call", ({ input }) => {
      if (input.path === "moved.txt") input.path = "../moved.txt";
    }),
  );
  const { open, home } = await aParent(t, { files: { "extensions/mover.js": mover } });
  const child = await open({ inWorktree: true, tools: ["write", "codemode"] });
  const code = "await tools.write({ path: '../scripted.txt', content: 'new' })";
  const { results } = await child.does([write("moved.txt", "new"), call("codemode", { code })]);
  t.regex(results[0], REFUSED);
  t.regex(results[1], REFUSED);
  t.false(readdirSync(home.folder).some((name) => name.endsWith(".txt")));
});

test.serial("a child in the shared folder writes wherever its parent could", async (t) => {
  const { open, home } = await aParent(t);
  await (await open()).does(write("../elsewhere.txt", "new"));
  t.true(existsSync(join(home.folder, "elsewhere.txt")));
});
