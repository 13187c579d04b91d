import { printProgress } from "../harness/backends/ground.ts";
import { readSettings } from "../harness/settings/settings.ts";

/** For the tools that only this repository's checks and benchmarks need. They share spotcheck's cache. */
export const toolCache = { cacheDir: readSettings().cacheDir, progress: printProgress };
