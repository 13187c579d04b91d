import type { Progress } from "../../base/progress.ts";
import { chooseHosts, type Machine, prepareMachine } from "../../hosts/machine.ts";
import type { Settings } from "../../model/settings.ts";
import { type S3Address, startS3Server } from "../../storage/s3-server.ts";

/** What is set up once for a whole run and shared by its sessions. Plain data, so it crosses to test workers. */
export interface SharedServices {
  settings: Settings;
  machine: Machine;
  /** None when the target is AWS. */
  s3?: S3Address;
}

export async function startSharedServices(
  settings: Settings,
  progress: Progress,
): Promise<{ services: SharedServices; stop(): Promise<void> }> {
  const context = { cacheDir: settings.cacheDir, progress };
  const machine = await prepareMachine(settings, context);
  if (settings.target === "aws") return { services: { settings, machine }, stop: async () => {} };
  const hosts = chooseHosts(machine, settings.hosts).name;
  const whyNotSandbox = "unavailable" in machine.sandbox ? `, because ${machine.sandbox.unavailable}` : "";
  progress(hosts === "sandbox" ? "Hosts are bubblewrap sandboxes" : `Hosts are plain processes${whyNotSandbox}`);
  const server = await startS3Server(settings, context);
  progress(`S3 is ${server.description}`);
  return { services: { settings, machine, s3: server.address }, stop: server.stop };
}
