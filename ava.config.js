export default {
  files: ["test/**/*.test.js", "native-checks/**/*.test.js"],
  // The libgit2 thread is one per process, and its addon must not be loaded by several threads at once.
  workerThreads: false,
  timeout: "3m",
};
