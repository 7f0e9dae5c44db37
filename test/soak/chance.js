import { hash } from "node:crypto";

/** Random choices that depend only on the seed and on how many came before. */
export function chanceFrom(seed) {
  let drawn = 0;
  const below = (limit) => Number.parseInt(hash("sha1", `${seed} ${drawn++}`).slice(0, 8), 16) % limit;
  const pick = (items) => items[below(items.length)];
  const weighted = (weights) => pick(Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name)));
  return { below, pick, weighted };
}
