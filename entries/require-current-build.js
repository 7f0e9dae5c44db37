// Imported ahead of the build, so that none of an outdated one runs.
import { buildIsCurrent, ROOT } from "./build-state.js";

if (!buildIsCurrent()) {
  throw new Error(`The source of pi-crews has changed since it was built. Run "npm run build" in ${ROOT}.`);
}
