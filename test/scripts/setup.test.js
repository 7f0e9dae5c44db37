// The set-up's decisions, in a checkout whose PATH holds only stand-ins. nodegit's real downloader asks a local server.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { tempFolder, WorkTree } from "../support/repos.js";

const ADDON = "node_modules/nodegit/build/Release/nodegit.node";
const MKDIR_AND_COPY = `/bin/mkdir -p ${dirname(ADDON)} && /bin/cp "${join(ROOT, ADDON)}" ${ADDON}`;
const TOOLS = { "c++": "", make: "", python3: "", "krb5-config": "" };
const GOES_ON = /Going on with the git store/;

/** `commands` maps each command on the PATH to its script. `prebuilt` is the file that the download offers. */
async function aCheckout(t, { commands, prebuilt, uid = 1000, platform = "linux" }) {
  const checkout = new WorkTree(tempFolder(t)).write({ "package-lock.json": "{}", "scripts/build.mjs": "" });
  const at = (path) => join(checkout.path, path);
  const manifests = ["nodegit", "nan"].map((name) => `node_modules/${name}/package.json`);
  for (const path of ["scripts/setup.mjs", "scripts/system-packages.mjs", ...manifests]) {
    fs.cpSync(join(ROOT, path), at(path));
  }
  for (const name of ["node", ".bin"]) fs.symlinkSync(join(ROOT, "node_modules", name), at(`node_modules/${name}`));
  checkout.write({ [`node_modules/node-linux-${process.arch}/package.json`]: "{}", calls: "" });

  fs.mkdirSync(at("bin"));
  const give = (name, script = "") => {
    const text = `#!/bin/sh\necho "${name} $*" >> "${at("calls")}"\n${script}\n`;
    fs.writeFileSync(at(`bin/${name}`), text, { mode: 0o755 });
  };
  const onCompile = (script) => give("npm", `if [ "$2" = nodegit ]; then ${script}; fi`);
  onCompile(MKDIR_AND_COPY);
  for (const [name, script] of Object.entries(commands)) give(name, script);

  let downloads = 0;
  if (prebuilt) fs.cpSync(prebuilt, at("Release/nodegit.node"));
  const archive = prebuilt && execFileSync("tar", ["-c", "Release"], { cwd: checkout.path, maxBuffer: Infinity });
  const server = createServer((_request, response) => {
    downloads++;
    response.writeHead(archive ? 200 : 404).end(archive);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());

  const env = {
    PATH: at("bin"),
    PI_CREWS_CACHE: at("cache"),
    npm_config_nodegit_binary_host_mirror: `http://127.0.0.1:${server.address().port}/`,
  };
  const system = `process.getuid = () => ${uid}; Object.defineProperty(process, "platform", { value: "${platform}" })`;
  const args = ["--import", `data:text/javascript,${system}`, at("scripts/setup.mjs")];
  return {
    at,
    give,
    onCompile,
    downloads: () => downloads,
    compiles: () => fs.readFileSync(at("calls"), "utf8").split("npm rebuild nodegit").length - 1,
    setUp: (...flags) =>
      new Promise((resolve) => {
        execFile(process.execPath, [...args, ...flags], { env }, (error, stdout, stderr) =>
          resolve({ status: error ? error.code : 0, said: stdout + stderr }),
        );
      }),
  };
}

test("the prebuilt nodegit needs no compiler, and the next checkout gets it from the cache", async (t) => {
  const checkout = await aCheckout(t, { commands: {}, prebuilt: join(ROOT, ADDON) });
  t.regex((await checkout.setUp()).said, /nodegit is ready/);
  fs.rmSync(checkout.at(ADDON));
  t.deepEqual(await checkout.setUp(), { status: 0, said: "" });
  t.true(fs.existsSync(checkout.at(ADDON)));
  t.deepEqual([checkout.downloads(), checkout.compiles()], [1, 0]);
});

test("a prebuilt nodegit that does not load is compiled instead, even with no cache to keep it in", async (t) => {
  const checkout = await aCheckout(t, { commands: TOOLS, prebuilt: join(ROOT, "LICENSE") });
  fs.writeFileSync(checkout.at("cache"), "");
  const { status, said } = await checkout.setUp();
  t.regex(said, /The prebuilt nodegit does not load.*Compiling.*nodegit is ready, but no copy/s);
  t.is(status, 0);
});

test("without root or Kerberos the start goes on, the tests do not, and following the advice gives nodegit", async (t) => {
  const checkout = await aCheckout(t, { commands: { ...TOOLS, "krb5-config": "exit 127", "apt-get": "" } });
  const { status, said } = await checkout.setUp();
  t.is(status, 0);
  t.regex(said, /lacks the Kerberos headers\. Run:\n.* sudo apt-get install libkrb5-dev\n/);
  t.regex(said, GOES_ON);
  const forTests = await checkout.setUp("--tests");
  t.is(forTests.status, 1);
  t.regex(forTests.said, /install libkrb5-dev\n.*install tmux git-lfs git-crypt\n/s);
  t.notRegex(fs.readFileSync(checkout.at("calls"), "utf8"), /apt-get (update|install)|rebuild nodegit/);

  checkout.give("krb5-config");
  t.regex((await checkout.setUp("--retry")).said, /nodegit is ready/);
});

for (const [system, options, advice] of [
  ["Fedora", { commands: { dnf: "" } }, "  sudo dnf install gcc-c++ make python3 krb5-devel openssl-devel\n"],
  ["Alpine as root", { commands: { apk: "" }, uid: 0 }, "  apk add build-base python3 krb5-dev openssl-dev\n"],
  ["macOS", { commands: { brew: "" }, platform: "darwin" }, "  xcode-select --install\n"],
  ["an unknown system", { commands: {} }, "the OpenSSL headers. Install that with its package manager.\n"],
]) {
  test(`the advice fits ${system}`, async (t) => {
    const { status, said } = await (await aCheckout(t, options)).setUp();
    t.true(said.includes(advice), said);
    t.is(status, 0);
  });
}

test("root gets packages from apt, which shows only the last line of a failure", async (t) => {
  const checkout = await aCheckout(t, { commands: { ...TOOLS, "krb5-config": "exit 127" }, uid: 0 });
  const noise = "echo Unpacking; echo Unpacking >&2";
  checkout.give("apt-get", `${noise}; [ "$1" = --version ] || { echo "E: No such package" >&2; exit 100; }`);
  const failed = await checkout.setUp();
  t.regex(failed.said, /apt-get failed: E: No such package\n.*Going on/);

  checkout.give("apt-get", noise);
  const passed = await checkout.setUp();
  t.regex(passed.said, /Installing libkrb5-dev\..*nodegit is ready/s);
  t.notRegex(failed.said + passed.said, /Unpacking/);
  t.deepEqual([failed.status, passed.status], [0, 0]);
});

test("a failed compile is kept in a log, and is tried again only on request", async (t) => {
  const checkout = await aCheckout(t, { commands: TOOLS });
  checkout.onCompile("echo 'cc1plus: out of memory' >&2; exit 1");
  for (const { status, said } of [await checkout.setUp(), await checkout.setUp()]) {
    t.is(status, 0);
    t.regex(said, GOES_ON);
    t.is(fs.readFileSync(said.match(/The output is in (.*)\./)[1], "utf8"), "cc1plus: out of memory\n");
  }
  t.is(checkout.compiles(), 1);
  checkout.onCompile(MKDIR_AND_COPY);
  t.regex((await checkout.setUp("--retry")).said, /nodegit is ready/);
});

// macOS refuses to load an edited addon, since its signature no longer fits.
const onLinux = process.platform === "linux" ? test : test.skip;

onLinux("a build for another Node is reported as that by the engine and the set-up, which replaces it", async (t) => {
  const checkout = await aCheckout(t, { commands: TOOLS });
  // Node finds an addon's start by a name that holds its own version, so this one is a build for version 0.
  const entry = `node_register_module_v${process.versions.modules}`;
  const foreign = fs.readFileSync(join(ROOT, ADDON), "latin1").replaceAll(entry, entry.replace(/\d/g, "0"));
  fs.mkdirSync(dirname(checkout.at(ADDON)), { recursive: true });
  fs.writeFileSync(checkout.at(ADDON), foreign, "latin1");

  for (const path of ["package.json", "src"]) fs.cpSync(join(ROOT, path), checkout.at(path), { recursive: true });
  for (const name of ["p-queue", "valibot"]) {
    fs.symlinkSync(join(ROOT, "node_modules", name), checkout.at(`node_modules/${name}`));
  }
  const [openStore] = fs.globSync(checkout.at("src/**/open-store.ts"));
  const script = "import(process.argv[1]).then(async ({ chooseStore }) => console.log((await chooseStore()).why))";
  const why = execFileSync(process.execPath, ["-e", script, openStore], { encoding: "utf8", env: {} });
  t.is(why, `nodegit was built for another version of Node than this one, ${process.versions.node}\n`);

  t.regex((await checkout.setUp()).said, /it was built for another version of Node.*nodegit is ready/s);
});
