// Lets a Node that was built without type stripping load this package's source. amaro is the stripper that others have.
import { readFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { transformSync } from "amaro";

registerHooks({
  load(url, context, nextLoad) {
    if (!url.endsWith(".ts")) return nextLoad(url, context);
    const { code } = transformSync(readFileSync(new URL(url), "utf8"), { mode: "strip-only" });
    return { format: "module", source: code, shortCircuit: true };
  },
});
