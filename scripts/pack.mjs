// Writes the shrinkwrap, which only the tarball needs. With --clean, takes it out of the checkout again.
// npm ignores a dependency's `overrides` but obeys its shrinkwrap, development packages included.
import { readFileSync, rmSync, writeFileSync } from "node:fs";

const shrinkwrap = new URL("../npm-shrinkwrap.json", import.meta.url);

if (process.argv.includes("--clean")) rmSync(shrinkwrap, { force: true });
else {
  const lock = JSON.parse(readFileSync(new URL("../package-lock.json", import.meta.url), "utf8"));
  // valibot names the compiler as an optional peer, so the lock file does not mark that as `dev`.
  const isCompiler = (path) => /^node_modules\/(typescript$|@typescript\/)/.test(path);
  const needed = Object.entries(lock.packages).filter(([path, { dev, peer }]) => !dev && !peer && !isCompiler(path));
  lock.packages = Object.fromEntries(needed);
  delete lock.packages[""].devDependencies;
  writeFileSync(shrinkwrap, `${JSON.stringify(lock, null, 2)}\n`);
}
