// A session, its records and its repository as one JSON file, with a marker wherever a path of the machine stood.
import { isUtf8 } from "node:buffer";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { projectName } from "../../src/engine/index.ts";

const markers = (home) => ({ "{{project}}": projectName(home.cwd), "{{home}}": home.folder });

/** `others` are further texts to hide, by their marker. Nothing reads those back. */
export function storeHome(home, others) {
  const hidden = Object.entries({ ...markers(home), ...others });
  const hide = (text) => hidden.reduce((result, [marker, value]) => result.replaceAll(value, marker), text);
  const paths = [home.cwd, `${home.cwd}.worktrees`, join(home.agentDir, "crews"), join(home.agentDir, "sessions")]
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  const stored = (bytes) =>
    isUtf8(bytes) && !bytes.includes(0) ? hide(bytes.toString()).split("\n") : bytes.toString("base64");
  return Object.fromEntries(
    paths.sort().map((path) => [hide(relative(home.folder, path)), stored(readFileSync(path))]),
  );
}

/** Returns the file of the parent's session. */
export function restoreHome(home, files) {
  const reveal = (text) =>
    Object.entries(markers(home)).reduce((result, [marker, value]) => result.replaceAll(marker, value), text);
  const pathOf = (name) => join(home.folder, reveal(name));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(pathOf(name)), { recursive: true });
    writeFileSync(pathOf(name), Array.isArray(content) ? reveal(content.join("\n")) : Buffer.from(content, "base64"));
  }
  return pathOf(Object.keys(files).find((name) => name.startsWith(".pi/agent/sessions/")));
}
