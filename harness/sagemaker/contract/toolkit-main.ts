import { messageOf } from "../../base/errors.ts";
import { printWarningsAsLines } from "../../base/node-warnings.ts";
import { train } from "./toolkit.ts";
import { logLine } from "./toolkit-log.ts";

// Node would put its own trace into the job's log.
process.on("uncaughtException", (error) => {
  console.error(logLine("ERROR", `Framework Error: ${messageOf(error)}`));
  process.exit(1);
});

printWarningsAsLines((line) => console.error(logLine("WARNING", line)));
const code = await train(process.env);
// Writes to a pipe are asynchronous, and a plain exit would drop the last lines.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
);
process.exit(code);
