import { homedir, tmpdir } from "node:os";
import { InputError } from "../base/errors.ts";
import { listed } from "../base/wording.ts";
import { type Dialect, learnDialect, readCurve } from "../history/curve.ts";
import { agreementOf } from "../judge/reference.ts";
import type { Outcome } from "../judge/restart.ts";
import { pythonArgv } from "./command.ts";
import { isLog } from "./file-names.ts";
import type { Program, Ran, Start } from "./program.ts";
import { Recorder } from "./recorder.ts";
import type { Restarter } from "./restarts.ts";
import { Watchdog } from "./watchers.ts";

/** What the undisturbed runs taught about the program. */
export interface FirstRuns {
  dialect: Dialect;
  /** The recorded run first. */
  undisturbed: Outcome[];
  recorder: Recorder;
  start: Start;
  local: Restarter;
  /** How long an undisturbed run takes from a cold start. */
  coldSeconds: number;
  watchdog(): Watchdog;
  notes: string[];
}

export const outcomeOf = ({ code, output, artifacts, tail, reads }: Ran, dialect: Dialect): Outcome => ({
  code,
  artifacts,
  tail,
  reads,
  points: readCurve(output, dialect),
});

/** Runs the program twice undisturbed, recording one run, and decides how its restarts can be run. */
export async function runUndisturbed(program: Program): Promise<FirstRuns> {
  const { options } = program;
  const notes: string[] = [];
  const record = async (start: Start) => {
    const recorder = new Recorder(program.store, new Map(), program.isTraced);
    return { recorder, start, ran: await program.run(new Map(), start, [recorder]) };
  };

  // The libraries are imported while the cold run goes.
  const warming = program.warmUp();
  const cold = requireSuccess(await program.run(new Map(), "untraced"));
  const dialect = learnDialect(cold.output, options.metrics);
  const differences = (...runs: Ran[]) =>
    agreementOf(
      runs.map((ran) => outcomeOf(ran, dialect)),
      dialect,
      options.ignore,
    ).unsteady;
  let recorded = await record((await warming) ? "warm" : "cold");
  if (recorded.start === "warm" && (recorded.ran.code !== 0 || differences(cold, recorded.ran).length > 0)) {
    const again = await record("cold");
    if (recorded.ran.code !== 0 || differences(cold, again.ran).length < differences(cold, recorded.ran).length) {
      notes.push("A run that was forked warm differed from a cold one, so every restart starts cold.");
      recorded = again;
    }
  }
  const { recorder, start, ran } = recorded;
  requireSuccess(ran);
  if (start === "warm") await program.warmFurther();

  const whyAlone = reasonToRunAlone(program, ran);
  if (whyAlone && options.jobs > 1) notes.push(`Restarts ran one at a time, because ${whyAlone}.`);
  if (!program.isTraced)
    notes.push(
      "System calls were not traced, so the folder was sampled every 2 ms, and short-lived states were missed.",
    );
  if (recorder.thinned)
    notes.push(
      "Past 8 MiB of one file, or 64 like changes in one save, a state was kept only each time that had doubled.",
    );
  if (ran.mapped?.length) notes.push(`Writes through memory maps are not covered: ${listed(ran.mapped)}.`);

  const undisturbed = [outcomeOf(ran, dialect), outcomeOf(cold, dialect)];
  const watchdog = (seconds = cold.seconds) =>
    new Watchdog(dialect, undisturbed[0]?.points.length || Infinity, seconds);
  const local: Restarter = {
    jobs: whyAlone ? 1 : Math.min(options.jobs, program.devices.length || Infinity),
    seconds: Math.min(ran.seconds, cold.seconds),
    left: Infinity,
    async restart({ snapshot }, confirming) {
      const guard = watchdog(confirming ? cold.seconds : Math.min(ran.seconds, cold.seconds));
      return {
        ...outcomeOf(await program.run(snapshot, confirming ? "untraced" : start, [guard]), dialect),
        cutOff: guard.cutOff,
      };
    },
  };
  return { dialect, undisturbed, recorder, start, local, coldSeconds: cold.seconds, watchdog, notes };
}

export function requireSuccess<Run extends { code: number; tail: string }>(ran: Run): Run {
  if (ran.code === 0) return ran;
  const hint = "It must start from an empty checkpoint folder. If it resumes only with a flag, put that in --resume.";
  throw new InputError(
    `The program fails even when nothing disturbs it (exit code ${ran.code}). ${hint}\n${ran.tail.split("\n").slice(-15).join("\n")}`,
  );
}

function reasonToRunAlone(
  { workspace, options, devices }: Program,
  { writesElsewhere, ports = [], ownPort }: Ran,
): string | undefined {
  if (options.checkpointDir) return "they share one fixed folder";
  if (!workspace.canShare) return "this system gives a process no mounts of its own";
  if (devices.length > 0 && !pythonArgv(options.command)) return "each may use every GPU";
  if (!writesElsewhere) return "what else they share cannot be seen";
  const port = ports.find((each) => each !== ownPort);
  if (port) return `each listens on port ${port}`;
  const under = (path: string, folder: string) => path.startsWith(`${folder}/`);
  const isPrivate = (path: string) =>
    [workspace.root, "/dev", "/proc", `${homedir()}/.cache`].some((folder) => under(path, folder)) ||
    path.includes("__pycache__") ||
    isLog(path);
  // Temporary files have random names, unless the program itself lives among them.
  const shared = writesElsewhere.find(
    (path) => !isPrivate(path) && (under(path, options.cwd) || !(under(path, tmpdir()) || under(path, "/tmp"))),
  );
  return shared && `each writes ${shared}`;
}
