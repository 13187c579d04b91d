// A program that requeues itself on the warning signal must not reach a real scheduler.

import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { quote } from "shlex";
import { findProgram } from "../../hosts/find-program.ts";
import type { RunRequest } from "../../hosts/runner.ts";
import type { Mount } from "../../hosts/world.ts";
import { environmentOf } from "../run/environment.ts";
import type { Plugin } from "../run/plugin.ts";

const COMMANDS = ["scontrol", "sbatch", "scancel"];
/** These would run a program on another machine. To do nothing in their place would hide that. */
const LAUNCHERS = ["srun", "salloc"];

/** The tracer refuses to start any copy of SLURM's commands but the stand-ins, which go first on the run's PATH. */
export const standInForSlurm: Plugin = async ({ options, scratch }) => {
  const env = environmentOf(options);
  const folder = join(scratch, "slurm");
  const isExpected = options.signal !== "SIGTERM" || Object.keys(env).some((name) => name.startsWith("SLURM_"));
  const names = isExpected || COMMANDS.some((name) => findProgram(name, env.PATH)) ? COMMANDS : [];
  const mounts = names.flatMap((name) => writeStandIn(folder, name, findProgram(name, env.PATH)));
  const amend = (request: RunRequest): RunRequest => ({
    ...request,
    ...(names[0] && { env: { ...request.env, PATH: [folder, request.env.PATH].filter(Boolean).join(delimiter) } }),
    ...(request.view && { mounts: [...(request.mounts ?? []), ...mounts] }),
    scheduler: { commands: [...COMMANDS, ...LAUNCHERS], standIns: names.map((name) => join(folder, name)) },
  });
  return { attach: async () => ({ amend }) };
};

/** Returns the mounts that cover the real command, for a program that calls it by its path. */
function writeStandIn(folder: string, name: string, installed: string | undefined): Mount[] {
  const [standIn, uncovered] = [join(folder, name), join(folder, "real", name)];
  const real = installed && realpathSync(installed);
  const passesOn = name === "scontrol" && real ? showWith(uncovered, real) : "";
  mkdirSync(join(folder, "real"), { recursive: true });
  const script = `#!/bin/sh\n${passesOn}echo "spotcheck kept ${name} from the scheduler" >&2\n`;
  writeFileSync(standIn, script, { mode: 0o755 });
  if (!real) return [];
  writeFileSync(uncovered, "");
  return [
    { source: real, target: uncovered },
    { source: standIn, target: real },
  ];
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
