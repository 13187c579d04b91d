// A program that requeues itself on the warning signal must not reach a real scheduler.
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import { findProgram } from "../../hosts/find-program.ts";
import type { Mount, SchedulerCommands } from "../../hosts/world.ts";

export interface SchedulerStandIns {
  /** Goes first on the run's PATH. Nothing, unless SLURM is installed or the program is swept as if under it. */
  folder?: string;
  /** These cover the real commands, for a program that calls them by their paths. */
  mounts: Mount[];
  /** The tracer refuses to start any other copy. */
  commands: SchedulerCommands;
}

const COMMANDS = ["scontrol", "sbatch", "scancel"];
/** These would run a program on another machine. To do nothing in their place would hide that. */
const LAUNCHERS = ["srun", "salloc"];

export function standInForSlurm(scratch: string, env: NodeJS.ProcessEnv, signal: string): SchedulerStandIns {
  const installed = new Map(COMMANDS.map((name) => [name, findProgram(name, env.PATH)]));
  const commands = [...COMMANDS, ...LAUNCHERS];
  const isExpected = signal !== "SIGTERM" || Object.keys(env).some((name) => name.startsWith("SLURM_"));
  if (!isExpected && ![...installed.values()].some(Boolean))
    return { mounts: [], commands: { commands, standIns: [] } };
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
      { source: real, target: uncovered },
      { source: standIn, target: real },
    ];
  });
  return { folder, mounts, commands: { commands, standIns: COMMANDS.map((name) => join(folder, name)) } };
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
