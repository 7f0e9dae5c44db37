import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import test from "ava";
import { diskUse } from "../../../src/engine/system/disk-use.ts";
import { link, tempFolder, WorkTree } from "../../support/repos.js";

test("disk use is what du reports, with hard links, symbolic links and a sparse file", async (t) => {
  const outside = new WorkTree(tempFolder(t)).write({ big: "x".repeat(500_000) });
  const folder = new WorkTree(tempFolder(t)).write({ "a/b/c": "x".repeat(100_000), hole: "", out: link(outside.path) });
  fs.linkSync(folder.at("a/b/c"), folder.at("same"));
  fs.truncateSync(folder.at("hole"), 2 ** 30);
  const kibibytes = Number.parseInt(execFileSync("du", ["-sk", folder.path], { encoding: "utf8" }), 10);
  t.is(Math.ceil((await diskUse(folder.path)) / 1024), kibibytes);
  t.is(await diskUse(folder.at("missing")), 0);
});

test("measuring can be cancelled", async (t) => {
  await t.throwsAsync(diskUse(tempFolder(t), AbortSignal.abort(new Error("stop"))), { message: "stop" });
});
