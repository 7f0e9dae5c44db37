import { LIMITS } from "./limits.ts";

/** The first few of a sorted list, and how many more there are. */
export type Paths = { paths: string[]; omitted: number };

export function listPaths(all: Iterable<string>): Paths {
  const sorted = [...new Set(all)].sort();
  return { paths: sorted.slice(0, LIMITS.listedPaths), omitted: Math.max(0, sorted.length - LIMITS.listedPaths) };
}
