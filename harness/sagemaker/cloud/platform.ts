import type { Clock } from "../../base/clock.ts";
import type { Machine } from "../../hosts/machine.ts";
import type { Settings } from "../../model/settings.ts";
import type { Storage } from "../../storage/storage.ts";
import type { JobRecord } from "./job-record.ts";
import type { LogStore } from "./log-store.ts";
import type { MachineFaults } from "./machine-faults.ts";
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
  machineFaults: MachineFaults;
  /** Awaited when a job's work is done, before anyone can see that it has ended. It must not reject. */
  beforeEnd?(job: JobRecord, isCompleted: boolean): Promise<void>;
  clock: Clock;
  logs: LogStore;
  warmPools: WarmPools;
  /** Aborts when the cloud shuts down. */
  closing: AbortSignal;
  storage(uri: string): Promise<Storage>;
  /** The variables that point an AWS client at this cloud. */
  clientEnvironment(region: string): Record<string, string>;
}
