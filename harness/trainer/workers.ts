import { compiledScript } from "../base/package-files.ts";
import type { SourceCode } from "../storage/source-code.ts";
import type { Storage } from "../storage/storage.ts";

/** The Node worker client and the storage that it uses, in the one file that `scripts/bundle-worker.mjs` makes. */
export const NODE_WORKER = compiledScript("worker/bundle.cjs");

/** One attempt's worth of a trainer's workers. */
export interface WorkerGroup {
  runName: string;
  count: number;
  code: SourceCode;
  /** Where the workers find their assignment and leave their reports. */
  mailbox: Storage;
  env: Record<string, string>;
  /** Aborting ends the workers. */
  signal: AbortSignal;
  onLine(rank: number, line: string): void;
}

/** Runs workers until all have exited. Resolves with why they failed, if they did. */
export type RunWorkers = (group: WorkerGroup) => Promise<string | undefined>;

export const isPython = ({ program }: Pick<SourceCode, "program">): boolean => program.endsWith(".py");
