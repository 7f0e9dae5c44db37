/** One value for the whole process. A host that reloads its modules would make a module variable twice. */
export function processWide<T>(name: string, make: () => T): T {
  const values = globalThis as unknown as Record<symbol, T | undefined>;
  const key = Symbol.for(`pi-crews.${name}`);
  values[key] ??= make();
  return values[key];
}
