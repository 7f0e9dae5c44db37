import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";

/** The files that take longest. They start first, so that none of them runs on alone at the end. */
const isSlow = (file) => /\/(kinds|crash|interleaving|checkout-moves|snapshot|own-work)\.test\.js$/.test(file);

export default {
  files: ["test/**/*.test.js", "native-checks/**/*.test.js"],
  // The libgit2 thread is one per process, and its addon must not be loaded by several threads at once.
  workerThreads: false,
  // Without it, each test's process strips the types of the whole engine again.
  environmentVariables: { NODE_COMPILE_CACHE: join(tmpdir(), "node-compile-cache") },
  // Tests in a terminal mostly wait, so one file more than there are cores keeps them busy.
  concurrency: availableParallelism() + 1,
  sortTestFiles: (one, other) => isSlow(other) - isSlow(one) || one.localeCompare(other),
  timeout: "3m",
};
