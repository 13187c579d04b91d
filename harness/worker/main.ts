// Runs a Node train loop as one of a trainer's workers.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { printWarningsAsLines } from "../base/node-warnings.ts";
import { ConnectedWorker, type Worker } from "./worker.ts";

async function loadLoop(): Promise<(worker: Worker) => unknown> {
  const path = resolve(process.argv[2] ?? "");
  const { default: loop } = await import(pathToFileURL(path).href);
  if (typeof loop !== "function")
    throw new TypeError(`${path} must export its loop: export default async function (worker) { … }`);
  return loop;
}

async function main(): Promise<void> {
  printWarningsAsLines(console.error);
  const worker = await ConnectedWorker.open();
  const code = await worker.run(loadLoop);
  // Writes to a pipe are asynchronous, and a plain exit would drop the last lines.
  for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
  process.exit(code);
}

// The bundle is CommonJS, which has no top-level await.
void main();
