// Compiles src/ to JavaScript and type declarations in dist/. With --if-needed, a current build is left alone.
import { execFileSync, execSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildIsCurrent, ROOT, STAMP, sourceDigest } from "../entries/build-state.js";

const TOOLS = ["typescript", "@types/node"];
// Standard output belongs to the caller, such as `npm pack --json`.
const stdio = ["ignore", 2, 2];

function compile(modules) {
  const digest = sourceDigest();
  rmSync(join(ROOT, "dist"), { recursive: true, force: true });
  const args = ["--project", join(ROOT, "tsconfig.build.json"), "--typeRoots", join(modules, "@types")];
  execFileSync(process.execPath, [join(modules, "typescript", "bin", "tsc"), ...args], { stdio });
  writeFileSync(STAMP, digest);
}

/** Pi installs from git without the development dependencies, so the compiler is fetched for this one build. */
function compileWithFetchedTools() {
  const { devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const dependencies = Object.fromEntries(TOOLS.map((name) => [name, devDependencies[name]]));
  const cwd = mkdtempSync(join(tmpdir(), "pi-crews-build-"));
  try {
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ dependencies }));
    // The outer install's settings reach this one. The compiler's program is an optional dependency.
    const flags = "--prefix . --global=false --include=optional --ignore-scripts --no-audit --no-fund --loglevel=error";
    execSync(`npm install ${flags}`, { cwd, stdio });
    compile(join(cwd, "node_modules"));
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

if (process.argv.includes("--if-needed") && buildIsCurrent()) process.exit();
const modules = join(ROOT, "node_modules");
try {
  if (TOOLS.every((name) => existsSync(join(modules, name)))) compile(modules);
  else compileWithFetchedTools();
} catch (error) {
  console.error(`pi-crews/engine was not built: ${error.message}\nTo try again, run "npm run build" in ${ROOT}.`);
  process.exit(1);
}
