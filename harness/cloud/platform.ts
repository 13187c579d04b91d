import type { Machine } from "../hosts/machine.ts";
import type { Clock } from "../settings/clock.ts";
import type { Settings } from "../settings/settings.ts";
import type { Storage } from "../storage/storage.ts";
import type { LogStore } from "./log-store.ts";

/** What the local cloud lends to the jobs that it runs. */
export interface Platform {
  account: string;
  settings: Settings;
  machine: Machine;
  clock: Clock;
  logs: LogStore;
  /** Aborts when the cloud shuts down. */
  closing: AbortSignal;
  storage(uri: string): Promise<Storage>;
  /** The variables that point an AWS client at this cloud. */
  clientEnvironment(region: string): Record<string, string>;
}
