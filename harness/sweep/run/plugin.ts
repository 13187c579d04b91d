// How a medium or a scheduler takes part in a run. No other part of the sweep knows which there are.
import type { EventBody, History } from "../../history/events.ts";
import type { RunEnd, Runner, RunRequest } from "../../hosts/runner.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { S3LayerOptions } from "../../storage/s3-layer/layer.ts";
import type { Listing } from "../media/listing.ts";
import type { State } from "../media/state.ts";
import type { StateStore } from "../media/state-store.ts";
import type { Comeback, LaunchOptions } from "./launch-options.ts";

/** Opened once for a sweep, and attached to each of its runs. */
export type Plugin = (sweep: SweepToJoin) => Promise<{
  /** Set where the command only submits the job. It is run once, before any other run, and this hears how that went. */
  afterLauncher?(run: { history: History; end: RunEnd }): void;
  attach(run: RunToAttach): Promise<Attachment>;
  close?(): void;
}>;

export interface SweepToJoin {
  options: SweepOptions;
  store: StateStore;
  scratch: string;
  /** The part of that which runs can write to. */
  exchange: string;
  runner: Promise<Runner>;
}

export interface RunToAttach {
  state: State;
  comeback?: Comeback;
  launch: LaunchOptions;
  /** It begins from what an earlier run left. */
  isRestart: boolean;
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
  /** What the checkpoint holds now, given what the folders and the earlier plugins say that it does. */
  list?(earlier: Listing): Listing;
  /** Set where only whole files outlive the machine: what would be left of that listing. */
  published?(listing: Listing): Listing;
  /** Once the run is over: what to add to its history. */
  account?(): EventBody[];
  /** What the job hands over as its model, by the paths that the program sees. */
  listShipped?(): Listing;
  /** What it has read so far: of the state, and of the user's own. */
  read?: Iterable<string>;
  readOfUser?: Iterable<string>;
  release?(): Promise<void>;
}
