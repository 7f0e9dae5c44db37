// Adds what only the tarball needs. With --clean, takes it out of the checkout again.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(join(dirname(fileURLToPath(import.meta.url)), ".."));
const SHRINKWRAP = "npm-shrinkwrap.json";
const TSC = join("node_modules", ".bin", "tsc");

/** Node strips no types under node_modules, and worker threads do not go through Pi's loader. */
function compileThreadModules() {
  if (!existsSync(TSC)) throw new Error('Packing needs the development dependencies. Run "npm run setup" first.');
  // A module that offers a job to the threads gives its own address. The compiler follows its imports.
  const isRoot = (file) =>
    /(-jobs|-entry)\.ts$/.test(file) || readFileSync(file, "utf8").includes("module: import.meta.url");
  const sources = readdirSync("src", { recursive: true }).map((file) => join("src", file));
  const files = sources.filter((file) => file.endsWith(".ts") && isRoot(file));
  const compilerOptions = { noEmit: false, rootDir: "src", outDir: "dist", removeComments: true };
  const project = "tsconfig.pack.json";
  writeFileSync(project, JSON.stringify({ extends: "./tsconfig.json", compilerOptions, files, include: [] }));
  try {
    execFileSync(TSC, ["--project", project], { stdio: ["ignore", 2, 2] });
  } finally {
    rmSync(project);
  }
}

/** npm ignores a dependency's `overrides` but obeys its shrinkwrap, development packages included. */
function writeShrinkwrap() {
  const lock = JSON.parse(readFileSync("package-lock.json", "utf8"));
  const needed = Object.entries(lock.packages).filter(([, { dev, peer }]) => !dev && !peer);
  lock.packages = Object.fromEntries(needed);
  delete lock.packages[""].devDependencies;
  writeFileSync(SHRINKWRAP, `${JSON.stringify(lock, null, 2)}\n`);
}

for (const made of ["dist", SHRINKWRAP]) rmSync(made, { recursive: true, force: true });
if (!process.argv.includes("--clean")) {
  compileThreadModules();
  writeShrinkwrap();
}
