// What a later Pi needs in order to find the processes of a child whose own Pi died.
import { createHash } from "node:crypto";
import { appendFileSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ownIdentity, type RunningProcess } from "../engine/index.ts";

type Started = Pick<RunningProcess, "pid" | "started">;

export type ProcessRecord = {
  /** The same for every run of the child, in any Pi, and for no other child. */
  key: string;
  add(look: () => Started): void;
  read(): Promise<{ pid: number; identity: string }[]>;
  remove(): void;
};

/** Tells a process from any other that has had its id, also after a restart of the machine or in a container. */
export function identity({ pid, started }: Started): string {
  const { boot, pidNamespace } = ownIdentity();
  return `${pid} ${started} ${boot} ${pidNamespace}`;
}

/** The file `processes` in a child's folder, with one identity a line. It is there only while a run is. */
export function processRecord(folder: string): ProcessRecord {
  const file = join(folder, "processes");
  return {
    key: createHash("sha256").update(folder).digest("hex").slice(0, 16),
    add: (look) => ifPossible(() => appendFileSync(file, `${identity(look())}\n`, { mode: 0o600 })),
    async read() {
      const lines = (await readFile(file, "utf8").catch(() => "")).split("\n").slice(0, -1);
      return lines.map((line) => ({ pid: Number.parseInt(line, 10), identity: line }));
    },
    remove: () => ifPossible(() => rmSync(file, { force: true })),
  };
}

function ifPossible(change: () => void): void {
  try {
    change();
  } catch {
    // A full disk must not fail a command, and the child of an unsaved session may have no folder.
  }
}
