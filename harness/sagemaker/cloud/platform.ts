import type { Clock } from "../../base/clock.ts";
import type { Machine } from "../../hosts/machine.ts";
import type { Settings } from "../../model/settings.ts";
import type { Storage } from "../../storage/storage.ts";
import type { LogStore } from "./log-store.ts";
import type { RegistryService } from "./registry-service.ts";
import type { ScenarioPlayer } from "./scenario-player.ts";
import type { WarmPools } from "./warm-pools.ts";

/** What the local cloud lends to the jobs that it runs. */
export interface Platform {
  account: string;
  endpoint: string;
  settings: Settings;
  scenarioPlayer: ScenarioPlayer;
  /** Only buckets that were created through this cloud have a known one. */
  regionOfBucket(bucket: string): string | undefined;
  registry: RegistryService;
  machine: Machine;
  clock: Clock;
  logs: LogStore;
  warmPools: WarmPools;
  /** Aborts when the cloud shuts down. */
  closing: AbortSignal;
  storage(uri: string): Promise<Storage>;
  /** The variables that point an AWS client at this cloud. */
  clientEnvironment(region: string): Record<string, string>;
}
