import { isUtf8 } from "node:buffer";
import { listPaths, type Paths } from "../outcomes.ts";

/**
 * A path from the top of a working tree, with one character for each byte. Names need not be UTF-8, and in this form
 * they still serve as map keys and sort in git's order.
 */
export type GitPath = string & { readonly brand: "GitPath" };

export const TOP = "" as GitPath;

const BEYOND_ASCII = /[\x80-\uffff]/;

export const bytesOf = (path: string): Buffer => Buffer.from(path, "latin1");
export const toGitPath = (text: string): GitPath => Buffer.from(text).toString("latin1") as GitPath;
export const toText = (path: string): string => (BEYOND_ASCII.test(path) ? bytesOf(path).toString() : path);
export const isText = (path: GitPath): boolean => !BEYOND_ASCII.test(path) || isUtf8(bytesOf(path));

export const within = (folder: GitPath, name: string): GitPath =>
  (folder === TOP ? name : `${folder}/${name}`) as GitPath;
export const parentOf = (path: GitPath): GitPath => path.slice(0, Math.max(0, path.lastIndexOf("/"))) as GitPath;
export const nameOf = (path: GitPath): string => path.slice(path.lastIndexOf("/") + 1);

/** The path itself, then each folder above it, short of the top. */
export function* upwardsFrom(path: GitPath): Generator<GitPath> {
  for (let at = path; at !== TOP; at = parentOf(at)) yield at;
}

export function isUnder(path: GitPath, folders: ReadonlySet<GitPath>): boolean {
  return folders.size > 0 && upwardsFrom(path).some((above) => folders.has(above));
}

/** The argument for a file system call. */
export function onDisk(root: string, path: GitPath): string | Buffer {
  return BEYOND_ASCII.test(path) ? Buffer.concat([Buffer.from(`${root}/`), bytesOf(path)]) : `${root}/${path}`;
}

/** Input for a git command that takes `-z`. */
export const nulTerminated = (fields: readonly string[]): Buffer =>
  bytesOf(fields.length ? `${fields.join("\0")}\0` : "");

/** The fields that a git command wrote with `-z`. */
export const nulFields = (output: Buffer): string[] => output.toString("latin1").split("\0").slice(0, -1);

const SPELT_LIKE_GIT_FOLDER = /(^|\\)(\.git|git~1)[. ]*($|[\\:])/i;
const SPELT_LIKE_GITMODULES = /(^|\\)(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*($|:)/i;
/** HFS+ leaves these characters out when it compares names. */
const INVISIBLE = /\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf/g;

/** Git will not store a name that some file system would take for `.git`, nor a link in place of `.gitmodules`. */
export function gitRefuses(name: string, isLink: boolean): boolean {
  const visible = name.replace(INVISIBLE, "");
  return SPELT_LIKE_GIT_FOLDER.test(visible) || (isLink && SPELT_LIKE_GITMODULES.test(visible));
}

export const listGitPaths = (paths: GitPath[]): Paths => listPaths(paths.map(toText));

/** Whether a path, of one character for each byte, stays inside the working tree and outside `.git`. */
export function isSafePath(path: string): boolean {
  // A wider character would be cut to a byte on its way to the disk, and could turn into a slash or a dot.
  if (path.includes("\0") || /[\u0100-\uffff]/.test(path)) return false;
  return path.split("/").every((name) => !["", ".", ".."].includes(name) && !gitRefuses(name, false));
}

/** The same for all spellings that a disk which ignores case takes for one name. */
export const lowerCase = (path: GitPath): string => toText(path).toLowerCase();
