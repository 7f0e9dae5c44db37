import { closeSync, constants } from "node:fs";

/** Flags to open a path that was a regular file a moment ago. They follow no link, and do not wait on a pipe. */
export const READ_ONLY_THAT_FILE = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export function withFile<T>(fd: number, work: (fd: number) => T): T {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}
