import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import test from "ava";
import { tempFolder } from "../support/repos.js";
import { aShell, COMMAND } from "./command.js";

const PAGE = readFileSync(new URL("../../docs/library.md", import.meta.url), "utf8");
const examples = (language) =>
  [...PAGE.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, "gms"))].map(([, code]) => code).join("");

test("the manual's shell examples run", async (t) => {
  const { repo, shell } = aShell(t);
  const bin = tempFolder(t);
  symlinkSync(COMMAND, join(bin, "pi-crews"));
  shell.env.PATH = [bin, dirname(process.execPath), process.env.PATH].join(delimiter);
  const { status, stdout, stderr } = await shell.exec("sh", ["-ec", examples("sh")]);
  t.deepEqual({ status, stderr }, { status: 0, stderr: "" });
  t.regex(stdout, /^\+hello$.*^Applied result 1 of greeting.*^Undid result 1.*^removed greeting$/ms);
  t.deepEqual([repo.status(), repo.worktrees()], [[], []]);
});

test("the manual's library examples run, and print what their comments say", async (t) => {
  const { repo, shell } = aShell(t);
  const program = join(tempFolder(t), "example.mjs");
  // The source stands in for the build, which the tests of the installs import.
  const engine = import.meta.resolve("../../src/engine/index.ts");
  writeFileSync(program, examples("js").replaceAll("pi-crews/engine", engine));
  const promised = [...examples("js").matchAll(/console\.log.* \/\/ (.*\n)/g)].map(([, line]) => line).join("");
  t.deepEqual(await shell.exec(process.execPath, [program]), { status: 0, stdout: promised, stderr: "" });
  t.deepEqual([repo.status(), repo.worktrees()], [["?? hello.txt"], []]);
});
