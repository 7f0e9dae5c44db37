// Makes a checkout ready to run. Plain JavaScript, because it starts on whatever Node the machine has.
//
//   --retry   compiles nodegit even if that has failed here before
//   --tests   the same, and ends unless the tests have all that they need
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { provideSystemPackages, TO_COMPILE, TO_TEST } from "./system-packages.mjs";

const root = join(dirname(fileURLToPath(import.meta.url)), "..");
const modules = join(root, "node_modules");
const node = join(modules, "node", "bin", "node");
const addon = join(modules, "nodegit", "build", "Release", "nodegit.node");
const failedCompile = join(modules, ".pi-crews-compile.log");
const cache = process.env.PI_CREWS_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "pi-crews");
const forTests = process.argv.includes("--tests");
const DOWNLOAD_MS = 120_000;

const say = (text) => console.error(text.replace(/^/gm, "[setup] "));
const digest = (text) => createHash("sha256").update(text).digest("hex").slice(0, 16);
const versionOf = (name) => JSON.parse(readFileSync(join(modules, name, "package.json"), "utf8")).version;
const quietly = (command, args, options) =>
  spawnSync(command, args, { cwd: root, encoding: "utf8", maxBuffer: Infinity, ...options });

function stop(reason) {
  say(reason);
  process.exit(1);
}

function run(command, args) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) stop(error?.message ?? `"${command} ${args.join(" ")}" failed.`);
}

function installDependencies() {
  const stamp = join(modules, ".pi-crews-lock");
  const wanted = digest(readFileSync(join(root, "package-lock.json")));
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted && existsSync(node)) return;
  say("Installing dependencies, and the Node that every script runs on.");
  run("npm", ["ci", "--ignore-scripts", "--loglevel=error"]);
  run("npm", ["rebuild", "node", "--loglevel=error"]);
  writeFileSync(stamp, wanted);
}

/** Why the addon does not load, or undefined if it does. */
function loadFailure() {
  const script = "try { require(process.argv[1]) } catch (error) { console.log(error.message); process.exit(1) }";
  const { status, signal, stdout } = quietly(node, ["-e", script, addon]);
  if (status === 0) return undefined;
  if (/NODE_MODULE_VERSION|did not self-register|symbol.*_ZNK?(2v8|4node)/.test(stdout)) {
    return "it was built for another version of Node";
  }
  return stdout.split("\n")[0] || `it crashed with ${signal}`;
}

/** Says why, if a build is in place that does not load. */
function addonWorks(whichBuild) {
  if (!existsSync(addon)) return false;
  const failure = loadFailure();
  if (failure) {
    say(`${whichBuild} does not load: ${failure}.`);
    rmSync(addon);
  }
  return !failure;
}

function cachedAddon() {
  const abi = execFileSync(node, ["-p", "process.versions.modules"], { encoding: "utf8" }).trim();
  const distribution = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  const key = [versionOf("nodegit"), versionOf("nan"), abi, process.platform, process.arch, digest(distribution)];
  return join(cache, `nodegit-${key.join("-")}.node`);
}

function copyWhole(from, to) {
  mkdirSync(dirname(to), { recursive: true });
  copyFileSync(from, `${to}.${process.pid}`);
  renameSync(`${to}.${process.pid}`, to);
}

/** Calls nodegit's own downloader. Its install script would go straight on to compile, with or without the tools. */
function downloadAddon() {
  const args = [join(modules, ".bin", "node-pre-gyp"), "install", "--update-binary", "--fallback-to-build=false"];
  const { status } = quietly(node, args, { cwd: join(modules, "nodegit"), timeout: DOWNLOAD_MS });
  if (status !== 0) say("No prebuilt nodegit could be downloaded.");
  return addonWorks("The prebuilt nodegit");
}

/** Gives the reason if there is no working addon afterwards. */
function compileAddon() {
  const lacking = provideSystemPackages(TO_COMPILE, say);
  if (lacking) return `nodegit cannot be compiled. ${lacking}`;
  say("Compiling nodegit (libgit2). This takes about 6 minutes on two cores, once per machine.");
  // The `node` package fetches a platform package, which carries the headers.
  const prefix = process.platform === "darwin" && process.arch === "arm64" ? "node-bin" : "node";
  const platformPackage = createRequire(node).resolve(`${prefix}-${process.platform}-${process.arch}/package.json`);
  const { stdout, stderr } = quietly("npm", ["rebuild", "nodegit", "--foreground-scripts"], {
    env: {
      ...process.env,
      PATH: dirname(node) + delimiter + process.env.PATH,
      BUILD_ONLY: "1",
      JOBS: String(availableParallelism()),
      npm_config_nodedir: dirname(platformPackage),
    },
  });
  if (addonWorks("The compiled nodegit")) return undefined;
  writeFileSync(failedCompile, `${stdout}${stderr}`);
  return `nodegit did not compile. The output is in ${failedCompile}.`;
}

/** Gives the reason if there is no working addon afterwards. */
function provideAddon() {
  if (!existsSync(join(modules, "nodegit"))) {
    return "npm left nodegit out, as it does when told to omit optional packages. Allow them, and delete node_modules.";
  }
  if (addonWorks("The nodegit in this checkout")) return undefined;
  const cached = cachedAddon();
  if (existsSync(cached)) copyWhole(cached, addon);
  if (addonWorks(`The nodegit in ${cache}`)) return undefined;
  // A compile can take minutes to fail, which must not hold up every start.
  if (existsSync(failedCompile) && !forTests && !process.argv.includes("--retry")) {
    return `nodegit did not compile earlier. The output is in ${failedCompile}.`;
  }
  rmSync(failedCompile, { force: true });
  const obstacle = downloadAddon() ? undefined : compileAddon();
  if (obstacle) return obstacle;
  try {
    copyWhole(addon, cached);
    say(`nodegit is ready, and a copy is kept in ${cache}.`);
  } catch (error) {
    say(`nodegit is ready, but no copy could be kept for other checkouts: ${error.message}`);
  }
  return undefined;
}

installDependencies();
run(node, [join("scripts", "build.mjs"), "--if-needed"]);
const obstacle = provideAddon();
if (forTests) {
  const needs = [obstacle, provideSystemPackages(TO_TEST, say)].filter(Boolean);
  if (needs.length > 0) stop(`${needs.join("\n")}\nThe tests cannot run until that is mended.`);
} else if (obstacle) {
  say(`${obstacle}\nGoing on with the git store, which gives the same results. "npm run setup" tries nodegit again.`);
}
