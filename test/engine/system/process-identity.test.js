import { execFileSync } from "node:child_process";
import test from "ava";
import { executable, tempFolder, WorkTree } from "../../support/repos.js";

const ENGINE = new URL("../../../src/engine/", import.meta.url).href;

const evaluate = (code, env) =>
  execFileSync(process.execPath, ["--input-type=module", "-e", code], { env, encoding: "utf8" }).trim();

/** Runs `code` in a process that takes itself for one on a Mac with this hardware id and host name. */
function onMac(t, { hardware, host }, code) {
  const tools = new WorkTree(tempFolder(t));
  tools.write({ ioreg: executable(`#!/bin/sh\necho '    "IOPlatformUUID" = "${hardware}"'\n`) });
  const script = `
    import os from "node:os";
    import { syncBuiltinESMExports } from "node:module";
    os.hostname = () => "${host}";
    syncBuiltinESMExports();
    Object.defineProperty(process, "platform", { value: "darwin" });
    const { becomeOwner, ownersOf } = await import("${ENGINE}system/owner.ts");
    ${code}`;
  return evaluate(script, { PATH: `${tools.path}:${process.env.PATH}` });
}

test("a Mac knows its own crashed process under a new host name, and not another Mac's of the same name", (t) => {
  const folder = JSON.stringify(tempFolder(t));
  onMac(t, { hardware: "A", host: "home" }, `becomeOwner(${folder}, "owner-")`);
  const states = `console.log(ownersOf(${folder}, "owner-").map(({ state }) => state).join())`;
  t.is(onMac(t, { hardware: "A", host: "office" }, states), "");
  t.is(onMac(t, { hardware: "B", host: "home" }, states), "unreachable");
});

test("the schema library is loaded for a process file, and not by the part of the engine that every start needs", (t) => {
  const loadsValibot = (module) =>
    evaluate(`
      import { registerHooks } from "node:module";
      const names = new Set();
      registerHooks({ resolve: (name, context, next) => names.add(name) && next(name, context) });
      await import("${ENGINE}${module}");
      console.log(names.has("valibot"));`);
  t.is(loadsValibot("system/process-file.ts"), "true");
  t.is(loadsValibot("startup.ts"), "false");
});
