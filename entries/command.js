#!/usr/bin/env node
// The `pi-crews` command. It runs the build, which starts sooner, or the source when the build is missing or older.
import { existsSync } from "node:fs";
import nodeModule from "node:module";
import { constants } from "node:os";
import { join } from "node:path";
import { buildIsCurrent, ROOT } from "./build-state.js";

const BUILD = new URL("../dist/", import.meta.url).href;

/** A set-up checkout has a Node of its own, whichever one the machine has. */
async function runOnNewerNode() {
  const node = join(ROOT, "node_modules", "node", "bin", "node");
  if (!existsSync(node)) {
    console.error(`pi-crews needs Node 22.19 or newer, and this is Node ${process.versions.node}. Upgrade Node.`);
    process.exit(1);
  }
  const { spawn } = await import("node:child_process");
  const child = spawn(node, process.argv.slice(1), { stdio: "inherit" });
  // A terminal sends Ctrl+C to both processes, and this one must wait for the other.
  process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
  child.on("exit", (status, signal) => process.exit(status ?? 128 + constants.signals[signal]));
}

/** Node checks the disk for each of the build's many imports, which takes a third of the time to load it. */
function resolveInBuild(specifier, context, nextResolve) {
  if (!context.parentURL?.startsWith(BUILD) || !/^\..*\.js$/.test(specifier)) return nextResolve(specifier, context);
  return { url: new URL(specifier, context.parentURL).href, format: "module", shortCircuit: true };
}

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 22 || (major === 22 && minor < 19)) await runOnNewerNode();
else {
  nodeModule.enableCompileCache?.();
  if (buildIsCurrent()) {
    nodeModule.registerHooks({ resolve: resolveInBuild });
    await import("../dist/cli/main.js");
  } else {
    if (!process.features.typescript) await import("./strip-types.js");
    await import("../src/cli/main.ts");
  }
}
