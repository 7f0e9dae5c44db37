// A project that is just large enough for spares, and ways to look at them.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { executable, initRepo, link, tempFolder } from "./repos.js";

export const SOURCES = {
  ".gitignore": "node_modules\nvendor\nout\n*.log\n",
  untouched: "never written\n",
  a: "aaaa\n",
  run: executable("#!/bin/sh\n"),
  to: link("a"),
  "src/a": "src a\n",
  "src/deep/a": "deep\n",
  "lib/a": "lib a\n",
  "lib/deep/a": "DEEP\n",
};

export const DEPENDENCIES = {
  "node_modules/dep/a": "dep a\n",
  "node_modules/dep/deep/a": "dep deep\n",
  "node_modules/.bin/dep": link("../dep/a"),
  "vendor/gem/a": "gem a\n",
};

export function aLargeProject(t, parent = tempFolder(t)) {
  const repo = initRepo(join(parent, "project"), SOURCES).write({ ...DEPENDENCIES, "node_modules/many/0": "" });
  for (let n = 1; n < 5000; n++) fs.writeFileSync(repo.at(`node_modules/many/${n}`), "");
  return repo;
}

/** The spares of a checkout, also those that are being deleted. */
export function sparesOf({ path }) {
  const places = [`${path}.worktrees`, dirname(path)].filter((folder) => fs.existsSync(folder));
  const all = places.flatMap((folder) => fs.readdirSync(folder).map((name) => join(folder, name)));
  return all.filter((folder) => folder.includes("/.pi-crews-spare-"));
}

/** Resolves once `isSo` holds, which is asked after each change in `folder`. */
export function whenFolderChanges(folder, isSo) {
  const { promise, resolve } = Promise.withResolvers();
  const watcher = fs.watch(folder, () => isSo() && resolve());
  if (isSo()) resolve();
  return promise.finally(() => watcher.close());
}

/** A record is the last of a spare that goes. */
export function sparesDeleted(agentDir) {
  const records = join(agentDir, "crews", ".spares");
  return whenFolderChanges(records, () => fs.readdirSync(records).length === 0);
}
