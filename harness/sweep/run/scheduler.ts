// A program that requeues itself on the warning signal must not reach a real scheduler.
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import { findProgram } from "../../hosts/find-program.ts";
import type { Mount } from "../../hosts/runner.ts";

export interface SchedulerStandIns {
  /** Goes first on the run's PATH. */
  folder: string;
  /** These cover the real commands, for a program that calls them by their paths. */
  mounts: Mount[];
}

const COMMANDS = ["scontrol", "sbatch", "scancel"];

/** Nothing, unless SLURM is installed or the program is swept as if under it. */
export function standInForSlurm(
  scratch: string,
  env: NodeJS.ProcessEnv,
  signal: string,
): SchedulerStandIns | undefined {
  const installed = new Map(COMMANDS.map((name) => [name, findProgram(name, env.PATH)]));
  const isExpected = signal !== "SIGTERM" || Object.keys(env).some((name) => name.startsWith("SLURM_"));
  if (!isExpected && ![...installed.values()].some(Boolean)) return undefined;
  const folder = join(scratch, "slurm");
  mkdirSync(join(folder, "real"), { recursive: true });
  const mounts = [...installed].flatMap(([name, found]): Mount[] => {
    const standIn = join(folder, name);
    const real = found && realpathSync(found);
    const uncovered = join(folder, "real", name);
    const passesOn = name === "scontrol" && real ? showWith(uncovered, real) : "";
    writeFileSync(standIn, `#!/bin/sh\n${passesOn}echo "spotcheck kept ${name} from the scheduler" >&2\n`, {
      mode: 0o755,
    });
    if (!real) return [];
    writeFileSync(uncovered, "");
    return [
      { kind: "bind", source: real, target: uncovered },
      { kind: "bind", source: standIn, target: real },
    ];
  });
  return { folder, mounts };
}

/** `scontrol show` changes nothing, and launch scripts find their hosts with it. */
const showWith = (uncovered: string, real: string) => `for word; do
  case $word in
    -*) ;;
    show) [ -s ${quote(uncovered)} ] && exec ${quote(uncovered)} "$@"; exec ${quote(real)} "$@" ;;
    *) break ;;
  esac
done
`;
