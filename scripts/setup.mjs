// Makes a checkout ready to run. Plain JavaScript, because it starts on whatever Node the machine has.
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = join(dirname(fileURLToPath(import.meta.url)), "..");
const modules = join(root, "node_modules");
const node = join(modules, "node", "bin", "node");
const addon = join(modules, "nodegit", "build", "Release", "nodegit.node");
const cache = process.env.PI_CREWS_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "pi-crews");

const say = (text) => console.error(`[setup] ${text}`);
const succeeds = (command, ...args) => spawnSync(command, args, { cwd: root, stdio: "ignore" }).status === 0;
const run = (command, args, options) => execFileSync(command, args, { cwd: root, stdio: ["ignore", 2, 2], ...options });
const digest = (text) => createHash("sha256").update(text).digest("hex").slice(0, 16);
const versionOf = (name) => JSON.parse(readFileSync(join(modules, name, "package.json"), "utf8")).version;

const TO_COMPILE = {
  "build-essential": () => succeeds("c++", "--version") && succeeds("make", "--version"),
  python3: () => succeeds("python3", "--version"),
  "libkrb5-dev": () => succeeds("krb5-config", "--version"),
  "libssl-dev": () => process.platform !== "linux" || existsSync("/usr/include/openssl/ssl.h"),
};
const TO_TEST = {
  tmux: () => succeeds("tmux", "-V"),
  "git-lfs": () => succeeds("git-lfs", "version"),
  "git-crypt": () => succeeds("git-crypt", "version"),
  "python3-venv": () => succeeds("python3", "-c", "import ensurepip"),
};

function needSystemPackages(probes) {
  const missing = Object.keys(probes).filter((name) => !probes[name]());
  if (missing.length === 0) return;
  if (process.getuid?.() !== 0 || !succeeds("apt-get", "--version")) {
    say("Some system packages are missing. Install them, then run this again. On Debian or Ubuntu:");
    say(`  sudo apt-get install ${missing.join(" ")}`);
    process.exit(1);
  }
  say(`Installing ${missing.join(", ")}.`);
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  run("apt-get", ["update", "-qq"], { env });
  run("apt-get", ["install", "-y", "-qq", "--no-install-recommends", ...missing], { env });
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

function cachedAddon() {
  const abi = execFileSync(node, ["-p", "process.versions.modules"], { encoding: "utf8" }).trim();
  const distribution = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  const key = [versionOf("nodegit"), versionOf("nan"), abi, process.platform, process.arch, digest(distribution)];
  return join(cache, `nodegit-${key.join("-")}.node`);
}

function compileAddon() {
  needSystemPackages(TO_COMPILE);
  say("Compiling nodegit (libgit2). This takes about 5 minutes on two cores, once per machine.");
  // The `node` package fetches a platform package, which carries the headers.
  const prefix = process.platform === "darwin" && process.arch === "arm64" ? "node-bin" : "node";
  const platformPackage = createRequire(node).resolve(`${prefix}-${process.platform}-${process.arch}/package.json`);
  run("npm", ["rebuild", "nodegit", "--loglevel=error"], {
    env: {
      ...process.env,
      PATH: dirname(node) + delimiter + process.env.PATH,
      BUILD_ONLY: "1",
      JOBS: String(availableParallelism()),
      npm_config_nodedir: dirname(platformPackage),
    },
  });
}

function copyWhole(from, to) {
  mkdirSync(dirname(to), { recursive: true });
  copyFileSync(from, `${to}.${process.pid}`);
  renameSync(`${to}.${process.pid}`, to);
}

function provideAddon() {
  const loads = () => succeeds(node, "-e", "require('nodegit')");
  if (loads()) return;
  const cached = cachedAddon();
  if (existsSync(cached)) copyWhole(cached, addon);
  if (loads()) return;
  compileAddon();
  run(node, ["-e", "require('nodegit')"]);
  copyWhole(addon, cached);
  say(`Compiled. The build is kept in ${cache}.`);
}

installDependencies();
provideAddon();
if (process.argv.includes("--tests")) needSystemPackages(TO_TEST);
