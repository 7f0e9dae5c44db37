// Sets ports aside for a child, so that the servers of two children never meet.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { PORTS_PER_CHILD } from "../text/child-rules.ts";

/** The blocks lie from 20000 to 29999, below the ports that Linux and macOS give to outgoing connections. */
const FIRST_BLOCK = 20_000;
const BLOCKS = 500;
const BLOCK_SIZE = 20;

/** On macOS, a server on one address is no obstacle to a server on all of them, so each is tried. */
const ADDRESSES = ["127.0.0.1", "::1", undefined];

export type Ports = { first: number; release(): void };

/**
 * Finds ten free ports in a row, and claims them by listening on the next one. Every Pi on the machine sees that claim,
 * and a crash gives it up. The same `key` gets the same ports while they are free, since a child may have written them
 * into a file. Gives undefined if all are taken, or this process may not listen.
 */
export async function reservePorts(key: string): Promise<Ports | undefined> {
  const preferred = createHash("sha256").update(key).digest().readUInt32BE();
  for (let tried = 0; tried < BLOCKS; tried++) {
    const first = FIRST_BLOCK + ((preferred + tried) % BLOCKS) * BLOCK_SIZE;
    const claim = await listen(first + PORTS_PER_CHILD, "127.0.0.1");
    if (claim === "impossible") return undefined;
    if (claim === "taken") continue;
    const free = await Promise.all(Array.from({ length: PORTS_PER_CHILD }, (_, index) => isFree(first + index)));
    if (!free.includes(false)) return { first, release: () => void claim.close() };
    claim.close();
  }
  return undefined;
}

async function isFree(port: number): Promise<boolean> {
  for (const address of ADDRESSES) {
    const server = await listen(port, address);
    if (server === "taken") return false;
    if (server !== "impossible") await once(server.close(), "close");
  }
  return true;
}

async function listen(port: number, host: string | undefined): Promise<Server | "taken" | "impossible"> {
  const server = createServer((socket) => socket.destroy()).unref();
  try {
    await once(server.listen({ port, host }), "listening");
    // An error in accepting a connection would otherwise end Pi.
    return server.on("error", () => {});
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EADDRINUSE" ? "taken" : "impossible";
  }
}
