import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { eachSettled } from "../base/concurrency.ts";
import { mask } from "../base/secrets.ts";
import { formatSeconds, listed } from "../base/wording.ts";
import { agreementOf } from "../judge/reference.ts";
import { inspectRestart } from "../judge/restart.ts";
import { shownWord } from "../model/placeholders.ts";
import { newEvidenceFolder, type Settings } from "../model/settings.ts";
import { readBaseline } from "./baseline.ts";
import { conclude, describeReference } from "./conclusion.ts";
import {
  type CrashPoint,
  crashPointsOf,
  distinct,
  emptyStart,
  laggingPointsOf,
  mostDifferentFirst,
} from "./crash-points.ts";
import { type FirstRuns, requireSuccess, runUndisturbed } from "./first-runs.ts";
import { afterSigterm, secondKills, stepsByOffset } from "./later-kills.ts";
import { readOptions, type VerifyOptions } from "./options.ts";
import { Program } from "./program.ts";
import type { SweepReport } from "./report.ts";
import { type Restarter, Restarts } from "./restarts.ts";
import { bytesIn, identityOf, requireSpace } from "./snapshots.ts";

export interface Observer {
  say(message: string): void;
  progress(done: number, total: number): void;
  signal?: AbortSignal;
}

/** Whoever waits longer than this is told how to shorten the sweep, and what it has met so far. */
const LONG_SWEEP_SECONDS = 120;

/** Tries every crash point of a program. */
export async function verify(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepReport> {
  const options = readOptions(given);
  const accepted = await readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const startedAt = Date.now();
  const program = await Program.open(options, observer.signal);
  let remote: (Restarter & { close(): Promise<void> }) | undefined;
  try {
    observer.say("Running the program twice undisturbed");
    const first = await runUndisturbed(program);
    let { undisturbed } = first;
    if (options.on === "sagemaker") {
      const { JOB_OVERHEAD_SECONDS, sagemakerRestarter } = await import("./on-sagemaker.ts");
      const hours = (seconds: number) => (((options.maxJobs ?? 0) * seconds) / 3600).toFixed(1);
      const cost = `about ${hours(first.coldSeconds + JOB_OVERHEAD_SECONDS)} instance-hours, and ${hours(settings.timeoutSeconds)} if all hang`;
      observer.say(
        `Up to ${options.maxJobs} jobs on ${settings.instanceType}${settings.target === "aws" ? "" : " in the local cloud"}: ${cost}`,
      );
      remote = await sagemakerRestarter(program, first.dialect, first.coldSeconds, settings);
      // Other hardware gives other digits, so the reference must come from there too.
      undisturbed = [
        requireSuccess(await remote.restart(emptyStart(), false)),
        requireSuccess(await remote.restart(emptyStart(), false)),
      ];
    }

    const restarts = new Restarts(remote ?? first.local, undisturbed, first.dialect, options.ignore);
    observer.say(`Recognised ${describeReference(restarts.reference)}`);
    const points = await restartEverywhere(program, first, restarts, observer, startedAt);
    const groups = await restarts.confirm(points, emptyStart(), (id) =>
      observer.say(`Confirming ${id}, cold and alone`),
    );

    const evidence = newEvidenceFolder(settings, "verify");
    const conclusion = await conclude({
      program,
      restarts,
      points,
      groups,
      accepted,
      evidence,
      coldSeconds: first.coldSeconds,
    });
    const notes = [...first.notes];
    if (restarts.unsteady.length > 0)
      notes.push(`Left out, because undisturbed runs differ: ${listed(restarts.unsteady, 12)}.`);
    if (options.artifacts.length > 0 && Object.keys(undisturbed[0]?.artifacts ?? {}).length === 0)
      notes.push("--artifact matched no file.");
    if (restarts.outcomes.size < points.length)
      notes.push(`Covered ${restarts.outcomes.size} of ${points.length} crash points, the most different first.`);
    return {
      version: 1,
      command: mask(options.command.map(shownWord).join(" "), program.secrets),
      crashPoints: restarts.outcomes.size,
      crashPointsFound: points.length,
      recognised: describeReference(restarts.reference),
      ...conclusion,
      notes,
      evidence,
      seconds: (Date.now() - startedAt) / 1000,
    };
  } finally {
    await remote?.close();
    await program.close();
  }
}

/** Restarts from the recorded states, and then from those that only a further run can show. Returns all the points. */
async function restartEverywhere(
  program: Program,
  first: FirstRuns,
  restarts: Restarts,
  observer: Observer,
  startedAt: number,
): Promise<CrashPoint[]> {
  const { maxPoints = Infinity, maxSeconds = Infinity, s3Lag, shard, ignore } = program.options;
  const { restarter } = restarts;
  const { reference } = agreementOf(first.undisturbed, first.dialect, ignore);
  const start = emptyStart();
  const recorded = crashPointsOf(
    { start, changes: first.recorder.changes, stepAt: stepsByOffset(reference.points.entries()) },
    reference,
    program.store,
  );
  const points = distinct([start, ...recorded, ...(s3Lag ? laggingPointsOf(recorded, reference) : [])]);
  const settled = points.filter(({ circumstance }) => circumstance === "any kill");
  requireSpace(
    tmpdir(),
    restarter.jobs * 2 * points.reduce((most, { snapshot }) => Math.max(most, bytesIn(snapshot)), 0),
  );

  // Every shard needs the settled states, since the others are judged beside them.
  const [index = 1, shards = 1] = shard.split("/").map(Number);
  const mine = mostDifferentFirst(points).filter(
    (point, place) => point.circumstance === "any kill" || place % shards === index - 1,
  );
  // Some jobs are kept back for confirming.
  const budget = Math.min(maxPoints, restarter.left - Math.min(3, restarter.left / 3));
  let total = Math.min(mine.length, Math.floor(budget));
  const estimate = Math.min(maxSeconds, (total * restarter.seconds) / restarter.jobs);
  observer.say(
    `${points.length} crash points. Restarting from ${total}, ${restarter.jobs} at a time, will take up to ${formatSeconds(estimate)}`,
  );
  if (estimate > LONG_SWEEP_SECONDS)
    observer.say("To shorten it: run fewer steps or a smaller model, or use --max-seconds, --max-points or --shard");

  let begun = 0;
  const suspected = new Set<string>();
  const isSpent = () => begun + 1 > budget || (begun > 1 && Date.now() - startedAt > maxSeconds * 1000);
  const restartFrom = (some: CrashPoint[]) =>
    eachSettled(some, restarter.jobs, async (point) => {
      if (isSpent()) return;
      begun++;
      const outcome = await restarter.restart(point, false);
      restarts.outcomes.set(point, outcome);
      const { problem } = estimate > LONG_SWEEP_SECONDS ? inspectRestart(outcome, reference, point.isFinished) : {};
      if (problem && !suspected.has(problem.kind)) {
        suspected.add(problem.kind);
        observer.say(`Not yet confirmed: ${problem.kind}, killed ${point.description}. ${problem.evidence}`);
      }
      observer.progress(restarts.outcomes.size, total);
    });
  const head = mine.slice(0, Math.max(2, Math.ceil(total / 2)));
  await restartFrom(head);

  if (index === 1 && !isSpent()) {
    const judged = restarts.judge();
    const midRun = settled.find(
      (point) => !point.isFinished && judged.get(point)?.pickUp && !judged.get(point)?.problem,
    );
    const known = new Set(points.map(({ snapshot }) => identityOf(snapshot)));
    const runs = [
      async () => (midRun ? secondKills(midRun, program, first, reference) : []),
      () => afterSigterm(settled, program, first, reference),
    ];
    const later = (await eachSettled(runs, first.local.jobs, (run) => run())).flat();
    const fresh = later.filter(
      ({ snapshot, mustReach }) => mustReach !== undefined || !known.has(identityOf(snapshot)),
    );
    points.push(...fresh);
    total = Math.min(mine.length + fresh.length, Math.floor(budget));
    await restartFrom(fresh);
  }
  await restartFrom(mine.slice(head.length));
  return points;
}
