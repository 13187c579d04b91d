// How a medium or a scheduler takes part in a run. No other part of the sweep knows which there are.
import type { RunRequest } from "../../hosts/runner.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { S3LayerOptions } from "../../storage/s3-layer/layer.ts";
import type { Listing } from "../media/listing.ts";
import type { State } from "../media/state.ts";
import type { StateStore } from "../media/state-store.ts";

/** Opened once for a sweep, and attached to each of its runs. */
export type Plugin = (sweep: { options: SweepOptions; store: StateStore; scratch: string }) => Promise<{
  attach(run: RunToAttach): Promise<Attachment>;
  close?(): void;
}>;

export interface RunToAttach {
  state: State;
  /** The run's own folder: where this process finds it, and where the program does. */
  root: { real: string; seen: string };
  hooks: Pick<S3LayerOptions, "processes" | "onChange">;
  /** It shows how a user would see the program, so it is to meet nothing that could disturb it. */
  isUndisturbed?: boolean;
}

export interface Attachment {
  /** No variable of the user's overrides these. */
  env?: Record<string, string>;
  /** The ports of the real loopback that the run may reach. */
  ports?: number[];
  /** Changes how the program is started, or what the tracer lets it do. */
  amend?(request: RunRequest): RunRequest;
  /** What would survive a kill now, given what the folders and the earlier plugins say would. */
  list?(earlier: Listing): Listing;
  /** What the job hands over as its model, by the paths that the program sees. */
  listShipped?(): Listing;
  /** What it has read so far: of the state, and of the user's own. */
  read?: Iterable<string>;
  readOfUser?: Iterable<string>;
  release?(): Promise<void>;
}
