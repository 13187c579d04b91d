// No run may reach a real scheduler, whatever it calls and by whichever path.

import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { quote } from "shlex";
import { findProgram } from "../../hosts/find-program.ts";
import type { RunRequest } from "../../hosts/runner.ts";
import type { Mount } from "../../hosts/world.ts";
import { environmentOf } from "../run/environment.ts";
import type { Plugin, SweepToJoin } from "../run/plugin.ts";

const COMMANDS = ["scontrol", "sbatch", "scancel"];
/** These would run a program on another machine. To do nothing in their place would hide that. */
const LAUNCHERS = ["srun", "salloc"];

/** A stand-in's script. It is told the path of the real command, and one at which that is found though it is covered. */
type Script = (real: string | undefined, uncovered: string) => string;

/**
 * Writes the stand-ins, and returns what puts them first on a run's PATH and over SLURM's own commands. The tracer
 * refuses to start any other copy of those.
 */
export function standIn({ options, scratch }: SweepToJoin, scripts: Record<string, Script>) {
  const folder = join(scratch, "slurm");
  const names = Object.keys(scripts);
  const mounts = Object.entries(scripts).flatMap(([name, scriptFor]): Mount[] => {
    const [path, uncovered] = [join(folder, name), join(folder, "real", name)];
    const installed = findProgram(name, environmentOf(options).PATH);
    mkdirSync(join(folder, "real"), { recursive: true });
    writeFileSync(path, scriptFor(installed, uncovered), { mode: 0o755 });
    if (!installed || ![...COMMANDS, ...LAUNCHERS].includes(name)) return [];
    writeFileSync(uncovered, "");
    const real = realpathSync(installed);
    return [
      { source: real, target: uncovered },
      { source: path, target: real },
    ];
  });
  return (request: RunRequest): RunRequest => ({
    ...request,
    ...(names[0] && { env: { ...request.env, PATH: [folder, request.env.PATH].filter(Boolean).join(delimiter) } }),
    ...(request.view && { mounts: [...(request.mounts ?? []), ...mounts] }),
    scheduler: { commands: [...COMMANDS, ...LAUNCHERS], standIns: names.map((name) => join(folder, name)) },
  });
}

/** For a command that is swept without SLURM's rules, and may still requeue itself on the warning signal. */
export const keepFromSlurm: Plugin = async (sweep) => {
  const env = environmentOf(sweep.options);
  const isExpected = sweep.options.signal !== "SIGTERM" || Object.keys(env).some((name) => name.startsWith("SLURM_"));
  const names = isExpected || COMMANDS.some((name) => findProgram(name, env.PATH)) ? COMMANDS : [];
  const amend = standIn(sweep, Object.fromEntries(names.map((name) => [name, doingNothing(name)])));
  return { attach: async () => ({ amend }) };
};

const doingNothing =
  (name: string): Script =>
  (real, uncovered) => {
    const passesOn = name === "scontrol" && real ? showWith(uncovered, realpathSync(real)) : "";
    return `#!/bin/sh\n${passesOn}echo "spotcheck kept ${name} from the scheduler" >&2\n`;
  };

/** `scontrol show` changes nothing, and launch scripts find their hosts with it. */
const showWith = (uncovered: string, real: string) => `for word; do
  case $word in
    -*) ;;
    show) [ -s ${quote(uncovered)} ] && exec ${quote(uncovered)} "$@"; exec ${quote(real)} "$@" ;;
    *) break ;;
  esac
done
`;
