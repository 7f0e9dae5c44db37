// Each layer under src/, and the layers it may import. docs/architecture.md gives their jobs.
const MAY_IMPORT = {
  ui: ["commands", "crew", "agents", "pi", "text", "contract"],
  commands: ["crew", "workspace", "agents", "pi", "text", "contract"],
  pi: ["crew", "agents", "text", "system", "contract"],
  crew: ["scheduler", "workspace", "agents", "text", "system", "contract"],
  workspace: ["git", "system", "contract"],
  agents: ["system", "contract"],
  git: ["system", "contract"],
  text: ["contract"],
  scheduler: ["contract"],
  system: ["contract"],
  contract: [],
};
const KNOWS_PI = "^src/(index\\.ts|ui/|commands/|pi/|contract/schemas\\.ts)";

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
    forbid("tool-schemas", { pathNot: KNOWS_PI }, { path: "^src/contract/schemas\\.ts" }),
    forbid("nodegit", { pathNot: "^src/git/" }, { path: "nodegit" }),
    forbid("no-cycles", {}, { circular: true, viaOnly: { dependencyTypesNot: ["type-only", "dynamic-import"] } }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
