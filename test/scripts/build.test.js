// The build and the entries, in a small package of their own: the real worker thread under a library and a command.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { tempFolder, WorkTree } from "../support/repos.js";

const NO_STRIPPING = { NODE_OPTIONS: "--no-experimental-strip-types" };
const jobs = (word) => ({
  "src/engine/jobs.ts": `export const module: string = import.meta.url;
    export const word = (): string => "${word} from " + module.split(".").at(-1);`,
});

function aPackage(t) {
  const folder = new WorkTree(tempFolder(t)).write({
    ...jobs("first"),
    "src/engine/index.ts": `import { JobThread } from "./job-thread.ts";
      import { module } from "./jobs.ts";
      export const ask = () => new JobThread().call(module, "word", []);`,
    "src/cli/main.ts": `import { ask } from "../engine/index.ts";
      console.log(await ask());`,
  });
  const at = (path) => join(folder.path, path);
  for (const path of ["package.json", "tsconfig.json", "tsconfig.build.json", "entries", "scripts/build.mjs"]) {
    fs.cpSync(join(ROOT, path), at(path), { recursive: true });
  }
  for (const name of ["job-thread.ts", "job-thread-entry.ts", "process-wide.ts"]) {
    fs.cpSync(join(ROOT, fs.globSync(`src/**/${name}`, { cwd: ROOT })[0]), at(`src/engine/${name}`));
  }
  fs.symlinkSync(join(ROOT, "node_modules"), at("node_modules"));
  const node = (args, env) => {
    const options = { cwd: folder.path, encoding: "utf8", env: { ...process.env, ...env } };
    const { stdout, stderr } = spawnSync(process.execPath, args, options);
    return (stdout + stderr).trim();
  };
  return {
    folder,
    build: (...flags) => node(["scripts/build.mjs", ...flags]),
    command: (env) => node(["entries/command.js"], env),
    library: (env) => node(["-e", "import('pi-crews/engine').then(({ ask }) => ask()).then(console.log)"], env),
  };
}

test("the command and the library run a current build, and never an outdated one", (t) => {
  const { folder, build, command, library } = aPackage(t);
  t.is(command(), "first from ts");
  t.is(build(), "");
  t.deepEqual([command(), library(), library(NO_STRIPPING)], Array(3).fill("first from js"));

  folder.write(jobs("later"));
  t.is(command(), "later from ts");
  t.true(library().includes(`has changed since it was built. Run "npm run build" in ${folder.path}.`));
  t.is(build("--if-needed"), "");
  t.is(library(), "later from js");

  folder.write({ "src/engine/broken.ts": "export const = ;" });
  t.regex(build(), /broken\.ts.*pi-crews\/engine was not built/s);
  t.notRegex(library(), /later from/);
});

test("the source runs, threads included, on a Node without type stripping", (t) => {
  t.is(aPackage(t).command(NO_STRIPPING), "first from ts");
});
