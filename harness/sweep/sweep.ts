import { join, resolve } from "node:path";
import { eventsOf } from "../history/events.ts";
import { traceOf } from "../history/trace.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import type { Settings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { type Baseline, readBaseline } from "./baseline.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { makeEvidenceFolder } from "./evidence.ts";
import { explore } from "./explore.ts";
import { EMPTY_STATE } from "./media/state.ts";
import { needOf } from "./network.ts";
import { comparisonOf, isResized, readOptions } from "./options.ts";
import type { Note, Observer, SweepOutcome } from "./outcome.ts";
import { type ReasonToRunAlone, reasonToRunAlone } from "./record/alone.ts";
import { requireSuccess } from "./record/failure.ts";
import { earlierCheckpointOf, sharedFilesOf } from "./record/outside.ts";
import { type RecordedProgram, record } from "./record/record.ts";
import type { RemoteRestarter } from "./restart/on-sagemaker.ts";
import { localRestarter } from "./restart/restarter.ts";
import type { References } from "./restart/trials.ts";
import type { Rig } from "./run/rig.ts";
import { runOnce } from "./run/run-once.ts";
import { withRig } from "./with-rig.ts";

/** Tries every crash point of a program: record, plan, restart and confirm. */
export async function sweep(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepOutcome> {
  const options = readOptions(given);
  const baseline = await readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const { folder: evidence, insteadOf } = makeEvidenceFolder(settings, "verify");
  const places = { histories: join(evidence, "histories") };
  const { result, kept } = await withRig(options, places, observer, (rig) =>
    sweepWith(rig, { baseline, evidence, settings, observer }),
  ).catch(async (error) => {
    await retireEvidence(evidence, settings);
    throw error;
  });
  const notes: Note[] = kept.map((each) => ({ about: "kept files", kept: each }));
  if (insteadOf) notes.push({ about: "evidence", insteadOf });
  return { ...result, notes: [...result.notes, ...notes] };
}

interface Surroundings {
  baseline: Baseline;
  evidence: string;
  settings: Settings;
  observer: Observer;
}

async function sweepWith(rig: Rig, { baseline, evidence, settings, observer }: Surroundings): Promise<SweepOutcome> {
  const { options } = rig;
  const startedAt = Date.now();
  let remote: RemoteRestarter | undefined;
  try {
    observer.tell({ is: "recording" });
    const recording = await record(rig);
    const whyAlone = reasonToRunAlone(rig, recording.run);
    const local = localRestarter(rig, recording, Boolean(whyAlone));
    if (options.on === "sagemaker") remote = await openRemote(rig, recording, settings, observer);
    const restarter = remote ?? local;
    const references = await referencesOf(rig, recording, remote);
    observer.tell({ is: "recognised", dialect: references.dialect, reference: references.reference });

    const explored = await explore({
      rig,
      recording,
      references,
      restarter,
      observer,
      startedAt,
      localJobs: local.jobs,
    });
    const confirmation = await confirm(
      { ...explored, references },
      explored.trials,
      restarter,
      ({ kind, circumstance }) => observer.tell({ is: "confirming", kind, circumstance }),
    );
    const conclusion = await conclude({ rig, recording, explored, confirmation, baseline, evidence });
    return {
      ...conclusion,
      command: options.command,
      openings: { network: options.network, unprotected: options.unprotected },
      secrets: rig.secrets,
      notes: notesOn(rig, recording, whyAlone, conclusion.faults.length > 0),
      evidence,
      seconds: (Date.now() - startedAt) / 1000,
    };
  } finally {
    await remote?.close();
  }
}

async function openRemote(rig: Rig, recording: RecordedProgram, settings: Settings, observer: Observer) {
  const { JOB_OVERHEAD_SECONDS, sagemakerRestarter } = await import("./restart/on-sagemaker.ts");
  const jobs = rig.options.maxJobs ?? 0;
  observer.tell({
    is: "remote",
    jobs,
    instanceType: settings.instanceType,
    isLocalCloud: settings.target !== "aws",
    hours: (jobs * (recording.cold.seconds + JOB_OVERHEAD_SECONDS)) / 3600,
    mostHours: (jobs * settings.timeoutSeconds) / 3600,
  });
  return sagemakerRestarter(rig, recording, settings, (message) => observer.tell({ is: "packed", message }));
}

async function referencesOf(
  rig: Rig,
  { dialect, trace, cold, launch }: RecordedProgram,
  remote?: RemoteRestarter,
): Promise<References> {
  const comparison = comparisonOf(rig.options);
  const local = { dialect, comparison, reference: trace, second: traceOf(cold.history, dialect) };
  if (isResized(rig.options)) {
    const order = { purpose: "resized", state: EMPTY_STATE, isReference: true };
    const resized = await runOnce(rig, { ...order, launch: { ...launch, ranks: rig.options.resumeRanks } });
    requireSuccess(resized, rig);
    return { ...local, resized: traceOf(resized.history, dialect) };
  }
  if (!remote) return local;
  // Other hardware gives other digits, so the reference must come from there too.
  const undisturbed = async () => {
    const history = await remote.run(EMPTY_STATE);
    requireSuccess({ history }, rig);
    return traceOf(history, dialect);
  };
  const reference = await undisturbed();
  return { dialect, comparison, reference, second: await undisturbed(), origin: trace, isElsewhere: true };
}

function notesOn(
  rig: Rig,
  recording: RecordedProgram,
  whyAlone: ReasonToRunAlone | undefined,
  hasFaults: boolean,
): Note[] {
  const { options, starters, medium } = rig;
  const { mapped = [], markers: [marker] = [] } = recording.run.end;
  const { unreadable, updates } = recording.trace.inside;
  const unreached = [...new Set([recording.cold, recording.run].flatMap(({ end }) => end.unreached ?? []))];
  const shared = sharedFilesOf(recording.run, rig);
  const earlier = earlierCheckpointOf(recording.run, recording.life, rig);
  const notes: (Note | false | undefined)[] = [
    medium.protection.by !== "layers" && { about: "protection", protection: medium.protection },
    medium.network === "real" && options.network === "none" && { about: "an open network" },
    unreached.length > 0 && { about: "the network", ...needOf(unreached, options) },
    shared.length > 0 && { about: "real files", paths: shared },
    earlier !== undefined && { about: "an earlier checkpoint", path: earlier },
    recording.launch.unprobed && {
      about: "the probe",
      failure: eventsOf(recording.cold.history, "probe").find(({ failure }) => failure)?.failure,
    },
    unreadable[0] && { about: "an unreadable save", ...unreadable[0] },
    options.allow.length > 0 && updates.size === 0 && { about: "an idle allowance" },
    hasFaults && marker !== undefined && { about: "upload markers", path: marker },
    recording.mustStartCold && { about: "cold starts" },
    recording.launch.terminal && { about: "a terminal" },
    whyAlone && options.jobs > 1 && { about: "running alone", reason: whyAlone },
    !starters.traces && { about: "sampling" },
    starters.cold.isMemoryHidden && { about: "hidden memory" },
    recording.run.end.wasDenied && { about: "a hidden process" },
    recording.thinned && { about: "thinning" },
    mapped.length > 0 && { about: "memory maps", paths: mapped },
  ];
  return notes.filter((note) => typeof note === "object");
}
