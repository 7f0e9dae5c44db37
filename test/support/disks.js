// Real file systems in image files. Each function gives `undefined` where this user or machine cannot mount one.
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempFolder } from "./repos.js";

const succeeds = (command, ...args) => spawnSync(command, args).status === 0;

function anImage(t, mkfs, megabytes = 16) {
  const image = join(tempFolder(t), "image");
  writeFileSync(image, "");
  truncateSync(image, megabytes * 2 ** 20);
  return succeeds(mkfs, image) ? image : undefined;
}

function mounted(t, image, type, options = "loop") {
  const path = tempFolder(t);
  if (!image || !succeeds("mount", "-t", type, "-o", options, image, path)) return undefined;
  t.teardown(() => spawnSync("umount", ["-l", path]));
  return path;
}

/** exFAT keeps a name's letter case and ignores it, as macOS does. It has no hard links. Debian's `exfat-fuse` mounts it. */
export const aDiskThatIgnoresCase = (t) => mounted(t, anImage(t, "mkfs.exfat"), "exfat-fuse");

/** On `btrfs` and `xfs`, two files can share blocks until one of them is written. */
export const aDiskThatClones = (t, type) => mounted(t, anImage(t, `mkfs.${type}`, 320), type);

/** `afterPowerCut` mounts a copy of what has reached the device, which lacks all that is only in the kernel's cache. */
export function aDiskThatLosesPower(t) {
  const image = anImage(t, "mkfs.ext4");
  const path = mounted(t, image, "ext4", "loop,commit=600");
  const afterPowerCut = () => {
    copyFileSync(image, `${image}.cut`);
    return mounted(t, `${image}.cut`, "ext4");
  };
  return path && { path, flush: () => execFileSync("sync", ["--file-system", path]), afterPowerCut };
}
