// The `pi-crews` command. Importing this module runs it.
import { readFileSync } from "node:fs";
import { parseRequest } from "./arguments.ts";
import { complain, EXIT, print, printJson } from "./output.ts";

// A reader such as `head` may leave early, and the work must still be finished.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE") process.on("exit", () => (process.exitCode ||= EXIT.refused));
  });
}

const request = parseRequest(process.argv.slice(2));
if (request.kind === "help") print(request.usage);
else if (request.kind === "version") {
  const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
  if (request.json) printJson({ version });
  else print(version);
} else if (request.kind === "wrong") {
  if (request.json) printJson({ error: { code: "INVALID_INPUT", message: request.problem } });
  complain(request.problem, request.usage);
  process.exitCode = EXIT.wrongCall;
} else {
  const { run } = await import("./run.ts");
  process.exitCode = await run(request.call);
}
