// `pi-crews/engine`. A module's exports are fixed before it runs, so this one cannot turn to the source.
import "./require-current-build.js";

export * from "../dist/engine/index.js";
