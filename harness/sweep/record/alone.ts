import { homedir, tmpdir } from "node:os";
import { pythonArgv } from "../run/command.ts";
import type { Rig } from "../run/rig.ts";
import type { Run } from "../run/run-once.ts";

/** Why two restarts cannot run side by side. */
export type ReasonToRunAlone =
  | { they: "share a fixed folder" | "have no mounts" | "use every GPU" | "are not traced" }
  | { they: "share a port"; port: number }
  | { they: "share a file"; path: string };

export function reasonToRunAlone(
  { medium, options, starters }: Rig,
  { end, ownPort }: Run,
): ReasonToRunAlone | undefined {
  if (options.checkpointDir) return { they: "share a fixed folder" };
  if (!medium.canShare) return { they: "have no mounts" };
  if (starters.gpus.length > 0 && !pythonArgv(options.command)) return { they: "use every GPU" };
  if (!end.writesElsewhere) return { they: "are not traced" };
  const port = end.ports?.find((each) => each !== ownPort);
  if (port) return { they: "share a port", port };

  const isUnder = (path: string, ...folders: string[]) => folders.some((folder) => path.startsWith(`${folder}/`));
  const isHarmless = (path: string) =>
    isUnder(path, medium.root, "/dev", "/proc", `${homedir()}/.cache`) || path.includes("__pycache__");
  // Temporary files have random names, unless the program itself lives among them.
  const isTemporary = (path: string) => isUnder(path, tmpdir(), "/tmp") && !isUnder(path, options.cwd);
  const path = end.writesElsewhere.find((each) => !isHarmless(each) && !isTemporary(each));
  return path ? { they: "share a file", path } : undefined;
}
