// What there is to install, made from the committed state of this checkout, and the Pi versions to install it in.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { availableParallelism, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ROOT } from "../../scripts/scripted/home.ts";

export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "pi-crews-installs-")));
export const run = (command, args, options) =>
  execFileSync(command, args, { encoding: "utf8", stdio: "pipe", ...options }).trim();
const npmSetting = (name) => run("npm", ["config", "get", name]);

export function clone(folder) {
  run("git", ["clone", "--quiet", ROOT, folder]);
  return folder;
}

export function pack() {
  const folder = clone(join(scratch, "packed"));
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const [{ filename }] = JSON.parse(run("npm", ["pack", "--json", "--pack-destination", scratch], { cwd: folder }));
  rmSync(join(folder, "node_modules"));
  return {
    tarball: join(scratch, filename),
    leftBehind: run("git", ["status", "--porcelain", "--ignored"], { cwd: folder }),
  };
}

export function installPi(version) {
  const prefix = join(scratch, `pi-${version}`);
  run("npm", ["install", "--prefix", prefix, "--ignore-scripts", `@earendil-works/pi-coding-agent@${version}`]);
  return join(prefix, "node_modules", "@earendil-works", "pi-coding-agent");
}

/** npm obeys a shrinkwrap only when a registry announces it. This one has the tarball, and passes on all else. */
export async function publish(tarball) {
  const upstream = npmSetting("registry").replace(/\/$/, "");
  const bytes = readFileSync(tarball);
  const manifest = JSON.parse(run("tar", ["-xzOf", tarball, "package/package.json"]));
  const server = createServer((request, response) => {
    if (request.url === "/pi-crews.tgz") response.end(bytes);
    else if (request.url === "/pi-crews") response.setHeader("content-type", "application/json").end(listing);
    else response.writeHead(307, { location: upstream + request.url }).end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const dist = {
    tarball: `${url}/pi-crews.tgz`,
    integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}`,
  };
  const versions = { [manifest.version]: { ...manifest, dist, _hasShrinkwrap: true } };
  const listing = JSON.stringify({ name: manifest.name, "dist-tags": { latest: manifest.version }, versions });
  return url;
}

export const GIT_SOURCE = "example.invalid/crews/pi-crews";

/** The developer's own npm settings and cache. Git reaches only this checkout, and nodegit downloads no binary. */
export function installEnvironment() {
  const prefix = process.platform === "darwin" && process.arch === "arm64" ? "node-bin" : "node";
  const fromNode = createRequire(join(ROOT, "node_modules", "node", "package.json"));
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /_proxy$|^NODE_EXTRA_CA_CERTS$/i.test(name))),
    npm_config_userconfig: npmSetting("userconfig"),
    npm_config_globalconfig: npmSetting("globalconfig"),
    npm_config_cache: npmSetting("cache"),
    npm_config_nodedir: dirname(fromNode.resolve(`${prefix}-${process.platform}-${process.arch}/package.json`)),
    BUILD_ONLY: "1",
    JOBS: String(availableParallelism()),
    GIT_ALLOW_PROTOCOL: "file",
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: `url.file://${ROOT}.insteadOf`,
    GIT_CONFIG_VALUE_0: `https://${GIT_SOURCE}`,
  };
}

/** Stands in for the compile: gives the nodegit of an installed package the build that this checkout has. */
export function lendBuild(installed) {
  const addon = join("build", "Release", "nodegit.node");
  const target = join(dirname(createRequire(join(installed, "package.json")).resolve("nodegit/package.json")), addon);
  mkdirSync(dirname(target), { recursive: true });
  copyFileSync(join(ROOT, "node_modules", "nodegit", addon), target);
}
