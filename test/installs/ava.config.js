import base from "../../ava.config.js";

// One install at a time. A compile of nodegit prints nothing for minutes.
export default { ...base, files: ["test/installs/installs.js"], serial: true, timeout: "30m" };
