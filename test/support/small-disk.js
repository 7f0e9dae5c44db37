import { spawnSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempFolder } from "./repos.js";

export const DISK_BYTES = 2 * 2 ** 20;

/** A file system whose folders do not say what kind each entry is, or `undefined` where none can be mounted. */
export function aDiskWithoutEntryTypes(t) {
  const [image, path] = [join(tempFolder(t), "image"), tempFolder(t)];
  if (spawnSync("mkfs.ext4", ["-q", "-O", "^filetype", image, "16M"]).status !== 0) return undefined;
  if (spawnSync("mount", ["-o", "loop", image, path]).status !== 0) return undefined;
  t.teardown(() => spawnSync("umount", ["-l", path]));
  return path;
}

/** A small file system in memory, or `undefined` where this user may not mount one. */
export function aSmallDisk(t) {
  const path = tempFolder(t);
  if (spawnSync("mount", ["-t", "tmpfs", "-o", `size=${DISK_BYTES}`, "tmpfs", path]).status !== 0) return undefined;
  t.teardown(() => spawnSync("umount", ["-l", path]));
  const ballast = join(path, "ballast");
  return {
    path,
    fill: () => t.throws(() => writeFileSync(ballast, Buffer.alloc(DISK_BYTES)), { code: "ENOSPC" }),
    free: () => rmSync(ballast),
  };
}
