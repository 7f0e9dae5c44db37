import { readlinkSync } from "node:fs";
import { basename } from "node:path";
import { isLink, statOf } from "../../system/file-stats.ts";

export const isSiblingLink = (path: string): boolean =>
  isLink(statOf(path).mode) && readlinkSync(path).endsWith(`/./${basename(path)}`);
