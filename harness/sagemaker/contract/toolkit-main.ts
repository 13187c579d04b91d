import { train } from "./toolkit.ts";

const code = await train(process.env);
// Writes to a pipe are asynchronous, and a plain exit would drop the last lines.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
);
process.exit(code);
