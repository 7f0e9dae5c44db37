// Where the temporary folder lies in a repository, worktrees go to the home folder. That must not be the developer's.
import { tmpdir } from "node:os";
import { join } from "node:path";

process.env.HOME = join(tmpdir(), "pi-crews-test-home");
