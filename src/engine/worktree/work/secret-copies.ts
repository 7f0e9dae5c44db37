// Finds the files to which a child copied or moved a secret. Under another name its bytes are just as secret.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { hashText } from "../../git/filters.ts";
import { type GitPath, toGitPath } from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";
import type { OpenWorktree } from "../../results/context.ts";
import { digestOf, unlessGone } from "../../system/files.ts";
import type { Candidate } from "../../working-copy/scan/hash-changes.ts";
import { readText, versionAt } from "../../working-copy/update/file-io.ts";

const digestsFile = ({ gitDir }: Repo): string => join(gitDir, "secrets.digests");

/** The size and digest of each of these files that is not empty. With `sizes`, no file of another size is read. */
async function fingerprints(top: string, paths: GitPath[], sizes?: Set<number>): Promise<Map<GitPath, string>> {
  const found = new Map<GitPath, string>();
  for (const path of paths) {
    const version = versionAt(top, path);
    if (!version?.stat.size || sizes?.has(version.stat.size) === false) continue;
    // A file that cannot be read cannot be stored either.
    const digest = await digestOf(version.file).catch(() => undefined);
    if (digest) found.set(path, `${version.stat.size} ${digest}`);
  }
  return found;
}

/** Notes the secrets as they were copied in, since the child may move them and the user may change theirs. */
export async function noteSecrets(worktree: Repo, secrets: GitPath[]): Promise<void> {
  const lines = [...(await fingerprints(worktree.top, secrets)).values()];
  await writeFile(digestsFile(worktree), lines.join("\n"), { mode: 0o600 });
}

/** The candidates with the bytes that a secret was copied in with, or has now. */
export async function findSecretCopies(
  { worktree, record }: OpenWorktree,
  candidates: Candidate[],
): Promise<GitPath[]> {
  if (!record.secrets?.length) return [];
  const secrets = new Set(record.secrets.map(toGitPath));
  const files = new Map(
    candidates.flatMap(({ path, mode, before }) => (mode && !secrets.has(path) ? [[path, before]] : [])),
  );
  const sizes = new Set(files.keys().map((path) => versionAt(worktree.top, path)?.stat.size ?? 0));
  const noted = (await unlessGone(readFile(digestsFile(worktree), "utf8")))?.split("\n") ?? [];
  const known = new Set([...noted, ...(await fingerprints(worktree.top, [...secrets], sizes)).values()]);
  const knownSizes = new Set(known.values().map((line) => Number.parseInt(line, 10)));
  const copies: GitPath[] = [];
  for (const [path, fingerprint] of await fingerprints(worktree.top, [...files.keys()], knownSizes)) {
    if (!known.has(fingerprint)) continue;
    // A tracked example may have had the secret's bytes all along.
    const before = files.get(path);
    const text = before && (await readText(versionAt(worktree.top, path)?.file ?? ""));
    if (!text || (await hashText(worktree, path, text)) !== before?.id) copies.push(path);
  }
  return copies;
}
