// Each layer under src/, and the layers it may import. docs/architecture.md gives their jobs.
const MAY_IMPORT = {
  ui: ["pi", "crew", "agents", "text", "contract", "engine"],
  pi: ["crew", "agents", "text", "contract", "engine"],
  cli: ["agents", "text", "contract", "engine"],
  crew: ["agents", "text", "contract", "engine"],
  agents: ["contract", "engine"],
  text: ["contract", "engine"],
  contract: ["engine"],
  engine: [],
};
// The engine's parts, from the top down. Each may import only those after it.
const ENGINE = [
  "index",
  "startup",
  "repository",
  "checkout",
  "worktree",
  "results",
  "working-copy",
  "git",
  "system",
  "(storage|errors|outcomes)",
];
// The folders of ui/, from the top down. Each may import only those in later rows.
const UI = [["panel", "crew-screen"], ["chat", "conversation"], ["diff"], ["shared"]];
const KNOWS_PI = "^src/(index\\.ts|ui/|pi/)";

const forbid = (name, from, to) => ({ name, severity: "error", from, to });
const inEngine = (parts) => `^src/engine/(${parts.join("|")})(/|\\.ts$)`;

export default {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([layer, allowed]) =>
      forbid(
        `${layer}-layer`,
        { path: `^src/${layer}/` },
        { path: "^src/", pathNot: `^src/(${[layer, ...allowed].join("|")})/` },
      ),
    ),
    ...ENGINE.map((part, n) =>
      forbid("engine-order", { path: inEngine([part]) }, { path: "^src/engine/", pathNot: inEngine(ENGINE.slice(n)) }),
    ),
    ...UI.flatMap((row, n) =>
      row.map((folder) =>
        forbid(
          "ui-order",
          { path: `^src/ui/${folder}/` },
          { path: "^src/ui/", pathNot: `^src/ui/(${[folder, ...UI.slice(n + 1).flat()].join("|")})/` },
        ),
      ),
    ),
    forbid(
      "engine-entry",
      { pathNot: "^src/engine/" },
      { path: "^src/engine/", pathNot: inEngine(["index", "startup"]) },
    ),
    forbid("pi-packages", { pathNot: KNOWS_PI }, { path: "@earendil-works/|typebox" }),
    forbid("nodegit", { pathNot: "^src/engine/git/" }, { path: "nodegit" }),
    // The check for cycles between folders counts a subfolder as part of its parent.
    forbid("pi-order", { path: "^src/pi/[^/]+$" }, { path: "^src/pi/commands/" }),
    forbid("no-cycles", {}, { circular: true }),
    { ...forbid("no-folder-cycles", { path: "^src/" }, { circular: true }), scope: "folder" },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
