const KIB = 1024;
const MIB = 1024 * KIB;

export const LIMITS = {
  tasksPerCall: 8,
  defaultConcurrency: 4,
  maxConcurrency: 16,
  taskBytes: 16 * KIB,
  messageBytes: 4 * KIB,
  resultBytes: 8 * KIB,
  resultsBytes: 24 * KIB,
  responseBytes: 32 * KIB,
  notificationsPerRun: 32,
  questionsPerRun: 8,
  requestsToGoOn: 2,
  waitSeconds: 600,
  cancelWaitMs: 5000,
  defaultBudgetMinutes: 30,
  maxBudgetMinutes: 1440,
  listedPaths: 20,
  untrackedFileBytes: 512 * MIB,
  untrackedBytes: 4096 * MIB,
  untrackedFiles: 500_000,
  lockWaitMs: 60_000,
} as const;

/** Agents and children share one rule, so that a name is always safe as a folder and in a ref. */
export const NAME_PATTERN = /^[a-z0-9][a-z0-9_-]{0,63}$/;
