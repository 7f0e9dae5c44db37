// Tells whether dist/ was compiled from the source as it is now. Like all of this folder, it runs uncompiled.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = dirname(dirname(fileURLToPath(import.meta.url)));

/** Holds the digest of the source that was compiled. A build writes it last. */
export const STAMP = join(ROOT, "dist", "source-digest");

/** Goes by names and contents, because packing and copying change the times of files. */
export function sourceDigest() {
  const files = readdirSync(join(ROOT, "src"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && entry.name.endsWith(".ts"))
    .map((entry) => `${entry.parentPath}/${entry.name}`.replaceAll(sep, "/"));
  const hash = createHash("sha1");
  for (const file of files.sort()) hash.update(`${file.slice(ROOT.length)}\0${readFileSync(file, "utf8")}\0`);
  return hash.digest("hex");
}

export function buildIsCurrent() {
  if (!existsSync(STAMP)) return false;
  // An installed package is replaced as a whole, so its start need not pay for reading the source.
  return ROOT.includes(`${sep}node_modules${sep}`) || readFileSync(STAMP, "utf8") === sourceDigest();
}
