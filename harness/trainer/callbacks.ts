import { unlink } from "node:fs/promises";
import { SpotcheckError, undefinedIfMissing } from "../base/errors.ts";

/** Rank 0's metrics, with the two counts that the trainer adds. */
export interface TrainingMetrics extends Record<string, unknown> {
  trainingIteration: number;
  iterationsSinceRestore: number;
}

export interface Checkpoint {
  iteration: number;
  uri: string;
  metrics: TrainingMetrics;
}

/** Hooks that run in the test's own process, while the workers wait. One that throws fails the attempt. */
export interface Callback {
  /** Before the report commits. `byRank` has every rank's own metrics. */
  onReport?(metrics: TrainingMetrics, byRank: Record<string, unknown>[]): unknown;
  /** After a checkpoint has committed. */
  onCheckpoint?(checkpoint: Checkpoint): unknown;
}

export class InjectedFailure extends SpotcheckError {}

/**
 * While the marker file exists, fails the first report after this iteration, before that report commits, and deletes
 * the marker. So `failAfterIteration(2, marker)` fails once, and the restore is from checkpoint 2.
 */
export function failAfterIteration(iteration: number, markerFile: string): Callback {
  return {
    async onReport({ trainingIteration }) {
      if (trainingIteration <= iteration) return;
      const wasArmed = await unlink(markerFile).then(() => true, undefinedIfMissing);
      if (wasArmed) throw new InjectedFailure(`injected after iteration ${iteration}`);
    },
  };
}
