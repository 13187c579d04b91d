// Runs a Node train loop as one of a trainer's workers.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { ConnectedWorker } from "./worker.ts";

const path = resolve(process.argv[2] ?? "");
const code = await new ConnectedWorker().run(async () => {
  const loop = (await import(pathToFileURL(path).href)).default;
  if (typeof loop !== "function")
    throw new TypeError(`${path} must export its loop: export default async function (worker) { … }`);
  return loop;
});
// Writes to a pipe are asynchronous, and a plain exit would drop the last lines.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
);
process.exit(code);
