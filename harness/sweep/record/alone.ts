import { pythonArgv } from "../run/command.ts";
import type { Rig } from "../run/rig.ts";
import type { Run } from "../run/run-once.ts";

/** Why two restarts cannot run side by side. */
export type ReasonToRunAlone =
  { they: "have no mounts" | "use every GPU" | "are not traced" } | { they: "share a port"; port: number };

export function reasonToRunAlone(rig: Rig, run: Run): ReasonToRunAlone | undefined {
  const { medium, options, starters } = rig;
  if (medium.protection.by !== "layers") return { they: "have no mounts" };
  if (starters.gpus.length > 0 && !pythonArgv(options.command)) return { they: "use every GPU" };
  if (medium.network === "private") return undefined;
  if (!starters.traces) return { they: "are not traced" };
  const port = run.end.ports?.find((each) => each !== run.ownPort);
  return port ? { they: "share a port", port } : undefined;
}
