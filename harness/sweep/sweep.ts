import { join, resolve } from "node:path";
import { maskDeep } from "../base/secrets.ts";
import { traceOf } from "../history/trace.ts";
import { gpuTurnsOf } from "../hosts/gpus.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import type { Kept } from "../hosts/set-aside.ts";
import type { Settings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { readBaseline } from "./baseline.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { makeEvidenceFolder } from "./evidence.ts";
import { explore } from "./explore.ts";
import { faultsOf } from "./faults/faults.ts";
import { savesReaderOf } from "./media/read-saves.ts";
import { EMPTY_STATE } from "./media/state.ts";
import { needOf } from "./network.ts";
import { comparisonOf, isResized, readOptions } from "./options.ts";
import type { Note, Observer, SweepOutcome } from "./outcome.ts";
import { type ReasonToRunAlone, reasonToRunAlone } from "./record/alone.ts";
import { requireSuccess } from "./record/failure.ts";
import { earlierCheckpointOf, sharedFilesOf } from "./record/outside.ts";
import { type RecordedProgram, type RecordInput, record } from "./record/record.ts";
import { saveReplay } from "./replay/save.ts";
import type { RemoteRestarter } from "./restart/on-sagemaker.ts";
import { localRestarter } from "./restart/restarter.ts";
import type { References } from "./restart/trials.ts";
import { environmentOf } from "./run/environment.ts";
import type { RunProgram } from "./run/order.ts";
import type { Rig } from "./run/rig.ts";
import { withRig } from "./with-rig.ts";

/** Tries every crash point of a program: record, plan, restart and confirm. */
export async function sweep(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepOutcome> {
  const options = readOptions(given);
  const { faults, leftOut } = faultsOf(options);
  const baseline = await readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const { folder: evidence, insteadOf } = makeEvidenceFolder(settings, "verify");
  const notes: Note[] = leftOut.length > 0 ? [{ about: "faults left out", faults: leftOut }] : [];
  if (insteadOf) notes.push({ about: "evidence", insteadOf });

  async function sweepWith(rig: Rig, run: RunProgram): Promise<SweepOutcome> {
    const { media, starters, secrets } = rig;
    const { places, store } = media;
    const tell: Observer["tell"] = (event) =>
      observer.tell(event.is === "suspected" ? { ...event, killed: maskDeep(event.killed, secrets) } : event);
    const startedAt = Date.now();
    tell({ is: "recording" });
    const recording = await record({
      options,
      places,
      run,
      warmUp: () => starters.warmUp(media),
      gpusFor: ({ writesElsewhere: opened }) => gpuTurnsOf(opened && Object.keys(opened), environmentOf(options)),
    });
    if (recording.launch.warm) await starters.warmFurther();
    const whyAlone = reasonToRunAlone(recording, places, starters.traces);
    const local = localRestarter(run, options, recording, whyAlone ? 1 : starters.mostAtOnce);
    const remote = options.on === "sagemaker" ? await openRemote(rig, recording, settings, observer) : undefined;
    try {
      const restarter = remote ?? local;
      const references = await referencesOf({ options, places, run }, recording, remote);
      tell({ is: "recognised", dialect: references.dialect, reference: references.reference });
      const here = { run, location: places.location, localJobs: local.jobs };
      const explored = await explore({ ...here, options, faults, recording, references, restarter, tell, startedAt });
      const confirmation = await confirm(
        { ...explored, references },
        explored.trials,
        restarter,
        ({ kind, circumstance }) => tell({ is: "confirming", kind, circumstance }),
      );
      const conclusion = await conclude({
        options,
        places,
        recording,
        explored,
        confirmation,
        baseline,
        evidence,
        readSaves: savesReaderOf(media, starters.saves),
        saveReplay: (folder, finding) => saveReplay({ options, places, secrets, store, recording }, folder, finding),
      });
      return {
        ...conclusion,
        command: options.command,
        openings: { network: options.network, unprotected: options.unprotected },
        secrets,
        notes: notesOn(rig, recording, whyAlone, conclusion.faults.length > 0),
        evidence,
        seconds: (Date.now() - startedAt) / 1000,
      };
    } finally {
      await remote?.close();
    }
  }

  const onKept = (kept: Kept) => notes.push({ about: "kept files", kept });
  try {
    const outcome = await withRig(options, { histories: join(evidence, "histories"), onKept }, observer, sweepWith);
    return { ...outcome, notes: [...outcome.notes, ...notes] };
  } catch (error) {
    await retireEvidence(evidence, settings);
    throw error;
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
    hours: (jobs * (recording.coldSeconds + JOB_OVERHEAD_SECONDS)) / 3600,
    mostHours: (jobs * settings.timeoutSeconds) / 3600,
  });
  return sagemakerRestarter({ ...rig, store: rig.media.store }, recording, settings, (message) =>
    observer.tell({ is: "packed", message }),
  );
}

async function referencesOf(
  input: RecordInput,
  { dialect, trace, second, launch }: RecordedProgram,
  remote?: RemoteRestarter,
): Promise<References> {
  const { options, run } = input;
  const comparison = comparisonOf(options);
  const local = { dialect, comparison, reference: trace, second: traceOf(second.history, dialect) };
  if (isResized(options)) {
    const order = { purpose: "resized", state: EMPTY_STATE, isReference: true };
    const resized = await run({ ...order, launch: { ...launch, ranks: options.resumeRanks } });
    requireSuccess(resized, input);
    return { ...local, resized: traceOf(resized.history, dialect) };
  }
  if (!remote) return local;
  // Other hardware gives other digits, so the reference must come from there too.
  const undisturbed = async () => {
    const history = await remote.run(EMPTY_STATE);
    requireSuccess({ history }, input);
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
  const { options, starters } = rig;
  const { places } = rig.media;
  const { mapped = [], markers: [marker] = [] } = recording.run.end;
  const { unreadable, updates } = recording.trace.inside;
  const unreached = [...new Set([recording.second, recording.run].flatMap(({ end }) => end.unreached ?? []))];
  const shared = sharedFilesOf(recording.run, places);
  const earlier = earlierCheckpointOf(recording.run, recording.life, options);
  const notes: (Note | false | undefined)[] = [
    places.protection.by !== "layers" && { about: "protection", protection: places.protection },
    places.network === "real" && options.network === "none" && { about: "an open network" },
    unreached.length > 0 && { about: "the network", ...needOf(unreached, options) },
    shared.length > 0 && { about: "real files", paths: shared },
    earlier !== undefined && { about: "an earlier checkpoint", path: earlier },
    recording.launch.unprobed && { about: "the probe", failure: recording.probeFailure },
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
