const KIB = 1024;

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
  rateLimitWaitMs: 5 * 60_000,
  defaultBudgetMinutes: 30,
  maxBudgetMinutes: 1440,
} as const;
