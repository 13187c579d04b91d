import { printWarningsAsLines } from "../../base/node-warnings.ts";
import { train } from "./toolkit.ts";
import { logLine } from "./toolkit-log.ts";

printWarningsAsLines((line) => console.error(logLine("WARNING", line)));
const code = await train(process.env);
// Writes to a pipe are asynchronous, and a plain exit would drop the last lines.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
);
process.exit(code);
