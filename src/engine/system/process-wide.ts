/** One value for the whole process. `/reload` evaluates modules again, so a module variable would be made twice. */
export function processWide<T>(name: string, make: () => T): T {
  const values = globalThis as unknown as Record<symbol, T | undefined>;
  const key = Symbol.for(`pi-crews.${name}`);
  values[key] ??= make();
  return values[key];
}
