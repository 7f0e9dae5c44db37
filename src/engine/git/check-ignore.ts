import { type GitPath, nulTerminated } from "./git-path.ts";
import { type GitLocation, type GitOptions, startGit } from "./run.ts";

/** Says for each path whether git's rules ignore it. A call must end before the next begins. */
export type IgnoreRules = (paths: GitPath[]) => Promise<boolean[]>;

const FIELDS = 4;
const PATTERN_FIELD = 2;

/** One git process, started by the first question, answers all that `work` asks. */
export async function withIgnoreRules<T>(
  location: GitLocation,
  options: Pick<GitOptions, "index" | "signal">,
  work: (areIgnored: IgnoreRules) => Promise<T>,
): Promise<T> {
  let running: ReturnType<typeof startGit> | undefined;
  let onVerdict: (ignored: boolean) => void;

  const start = (): ReturnType<typeof startGit> => {
    const args = ["check-ignore", "--stdin", "-z", "--verbose", "--non-matching"];
    const started = startGit(location, args, { ...options, env: { GIT_FLUSH: "1" }, expectedExits: [0, 1] });
    let unread = "";
    started.git.stdout?.setEncoding("latin1").on("data", (text: string) => {
      const fields = (unread + text).split("\0");
      let at = 0;
      for (; at + FIELDS < fields.length; at += FIELDS) onVerdict(/^[^!]/.test(fields[at + PATTERN_FIELD]));
      unread = fields.slice(at).join("\0");
    });
    return started;
  };

  const areIgnored: IgnoreRules = async (paths) => {
    if (paths.length === 0) return [];
    running ??= start();
    const { git, ended } = running;
    return new Promise((resolve, reject) => {
      const verdicts: boolean[] = [];
      onVerdict = (ignored) => verdicts.push(ignored) === paths.length && resolve(verdicts);
      ended.then(() => reject(new Error("git check-ignore ended before it answered.")), reject);
      // This command has no literal mode. Behind "./", a name that starts with ":" is just a name.
      git.stdin?.write(nulTerminated(paths.map((path) => `./${path}`)));
    });
  };

  try {
    return await work(areIgnored);
  } finally {
    running?.git.stdin?.end();
    await running?.ended.catch(() => {});
  }
}
