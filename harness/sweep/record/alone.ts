import { hasGpuDriver } from "../../hosts/gpus.ts";
import type { Rig } from "../run/rig.ts";
import { mostRunsOf } from "../run/starters.ts";
import type { Recorded } from "./record.ts";

/** Why two restarts cannot run side by side. */
export type ReasonToRunAlone =
  { they: "have no mounts" | "use every GPU" | "are not traced" } | { they: "share a port"; port: number };

export function reasonToRunAlone({ run, launch }: Recorded, { places, isTraced }: Rig): ReasonToRunAlone | undefined {
  if (places.protection.by !== "layers") return { they: "have no mounts" };
  if (launch.gpus?.length === 1) return { they: "use every GPU" };
  if (places.network === "private") return undefined;
  if (!isTraced) return { they: "are not traced" };
  const port = run.end.ports?.find((each) => each !== run.ownPort);
  return port ? { they: "share a port", port } : undefined;
}

/** Before anything is known of the program, that is safe only where two runs can share nothing. */
export const mayRunBesideTheRecording = ({ options, places, cold }: Rig): boolean =>
  Math.min(options.jobs, mostRunsOf(cold)) > 1 &&
  places.protection.by === "layers" &&
  places.network === "private" &&
  !hasGpuDriver();
