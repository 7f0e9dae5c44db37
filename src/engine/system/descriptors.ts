import { closeSync, constants } from "node:fs";

/** For a path that was a regular file a moment ago: it follows no link, and does not wait on a pipe. */
export const READ_ONLY_THAT_FILE = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export function withFile<T>(fd: number, work: (fd: number) => T): T {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}
