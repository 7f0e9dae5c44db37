import test from "ava";
import { diffBlocks } from "../../../src/ui/diff/diff-screen.ts";
import { theme } from "../../support/drawing.js";

test("a removed line that looks like a file header is coloured as removed", (t) => {
  const blocks = diffBlocks(theme, "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- a\n+++ b\n");
  t.deepEqual(
    [1, 4, 5].flatMap((index) => blocks.lines(index, 80)),
    [theme.fg("muted", "--- a/q.sql"), theme.fg("toolDiffRemoved", "--- a"), theme.fg("toolDiffAdded", "+++ b")].map(
      (line) => ` ${line}`,
    ),
  );
});
