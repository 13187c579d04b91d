// The reaper's own process: see reaper.ts.
import { finished } from "node:stream/promises";
import { removeRun } from "./leftovers.ts";

const [label, scratch] = process.argv.slice(2);
if (!label || !scratch) throw new Error("usage: reaper-main LABEL SCRATCH_FOLDER");

await finished(process.stdin.resume()).catch(() => {});
await removeRun(label, scratch, true);
