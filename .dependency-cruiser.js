// Each layer under src/, and the layers it may import. docs/architecture.md gives their jobs.
const MAY_IMPORT = {
  ui: ["pi", "crew", "agents", "text", "contract", "engine"],
  pi: ["crew", "agents", "text", "contract", "engine"],
  cli: ["text", "contract", "engine"],
  crew: ["agents", "text", "contract", "engine"],
  agents: ["contract", "engine"],
  text: ["contract", "engine"],
  contract: ["engine"],
  engine: ["contract"],
};
const KNOWS_PI = "^src/(index\\.ts|ui/|pi/)";

const forbid = (name, from, to) => ({ name, severity: "error", from, to });

export default {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([layer, allowed]) =>
      forbid(
        `${layer}-layer`,
        { path: `^src/${layer}/` },
        { path: "^src/", pathNot: `^src/(${[layer, ...allowed].join("|")})/` },
      ),
    ),
    forbid("pi-packages", { pathNot: KNOWS_PI }, { path: "@earendil-works/|typebox" }),
    forbid("nodegit", { pathNot: "^src/engine/git/" }, { path: "nodegit" }),
    forbid("no-cycles", {}, { circular: true, viaOnly: { dependencyTypesNot: ["type-only", "dynamic-import"] } }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
