import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findAgent, loadCatalog } from "../../src/agents/catalog.ts";
import { agentFolders } from "../../src/agents/folders.ts";

/** The bundled agents, under files named like `user/scout.yml` and `project/tester.md`. */
export function agentFiles(t, files = {}, { trusted = true } = {}) {
  const root = mkdtempSync(join(tmpdir(), "pi-crews-agents-"));
  t.teardown(() => rmSync(root, { recursive: true, force: true }));
  const folders = agentFolders(join(root, "user"), join(root, "project"), trusted);
  const path = (name) => join(folders[dirname(name)], name.slice(name.indexOf("/") + 1));
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  return {
    root,
    folders,
    path,
    write,
    read: (name) => readFileSync(path(name), "utf8"),
    find: (name) => findAgent(loadCatalog(folders), name),
    names: () => loadCatalog(folders).agents.map((agent) => agent.name),
  };
}

export const definition = (settings, instructions = "Do the job.") => `---\n${settings}\n---\n${instructions}\n`;
