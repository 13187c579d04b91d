import { join, resolve } from "node:path";
import { maskDeep } from "../base/secrets.ts";
import type { History } from "../history/events.ts";
import { traceOf } from "../history/trace.ts";
import { makeEvidenceFolder } from "../hosts/evidence-folder.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import type { Kept } from "../hosts/set-aside.ts";
import { readBaseline } from "../model/baseline.ts";
import type { Settings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { lossesHiddenByAllowance, withoutAllowance } from "./diagnose/allowance.ts";
import { diagnoser } from "./diagnose/diagnose.ts";
import { explore } from "./explore.ts";
import { faultsOf } from "./faults/faults.ts";
import { EMPTY_STATE, type State } from "./media/state.ts";
import { needOf } from "./network.ts";
import { comparisonOf, isResized, readOptions } from "./options.ts";
import type { Note, Observer, SweepOutcome } from "./outcome.ts";
import { type ReasonToRunAlone, reasonToRunAlone } from "./record/alone.ts";
import { requireSuccess } from "./record/failure.ts";
import { earlierCheckpointOf, sharedFilesOf } from "./record/outside.ts";
import { type RecordedProgram, record } from "./record/record.ts";
import { saveReplay } from "./replay/save.ts";
import { localRestarter } from "./restart/restarter.ts";
import type { Rig } from "./run/rig.ts";
import { mostRunsOf } from "./run/starters.ts";
import { withRig } from "./with-rig.ts";

/** Tries every crash point of a program: record, plan, restart and confirm. */
export async function sweep(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepOutcome> {
  const options = readOptions(given);
  const { faults, leftOut } = faultsOf(options);
  const baseline = readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const { folder: evidence, insteadOf } = makeEvidenceFolder(settings, "verify");
  const notes: Note[] = leftOut.length > 0 ? [{ about: "faults left out", faults: leftOut }] : [];
  if (insteadOf) notes.push({ about: "evidence", insteadOf });

  async function sweepWith(rig: Rig): Promise<SweepOutcome> {
    const { secrets } = rig;
    const tell: Observer["tell"] = (event) =>
      observer.tell(event.is === "suspected" ? { ...event, killed: maskDeep(event.killed, secrets) } : event);
    const startedAt = Date.now();
    tell({ is: "recording" });
    const recording = await record(rig);
    const whyAlone = reasonToRunAlone(recording, rig);
    const local = localRestarter(rig, recording, whyAlone ? 1 : mostRunsOf(rig.cold));
    const onSageMaker = options.on === "sagemaker" ? await import("./restart/on-sagemaker.ts") : undefined;
    const remote = await onSageMaker?.sagemakerRestarter({ ...rig, tell }, recording, settings);
    try {
      const references = await referencesOf(rig, recording, remote?.run);
      tell({ is: "recognised", dialect: references.dialect, reference: references.reference });
      const known = { ...rig, faults, recording, references, restarter: remote ?? local, tell, baseline, evidence };
      const explored = await explore({ ...known, startedAt, localJobs: local.jobs });
      const hidden = await lossesHiddenByAllowance(known, explored);
      if (hidden.length > 0) notes.push({ about: "a hiding allowance", names: hidden });
      const judging = hidden.length > 0 ? withoutAllowance(known) : known;
      const confirmation = await confirm(judging, explored);
      const conclusion = await conclude({
        ...judging,
        explored,
        confirmation,
        diagnose: diagnoser(known, { ...explored, ...confirmation, ...confirmation.judgement }),
        saveReplay: (folder, finding) => saveReplay(judging, folder, finding),
      });
      const [failure] = conclusion.faults.flatMap(({ diagnosis }) => diagnosis.failure ?? []);
      if (failure) notes.push({ about: "the diagnosis", failure });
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

async function referencesOf(rig: Rig, recording: RecordedProgram, runRemotely?: (state: State) => Promise<History>) {
  const { options, run } = rig;
  const { dialect, trace, second, launch } = recording;
  const comparison = comparisonOf(options);
  const local = { dialect, comparison, reference: trace, second: traceOf(second.history, dialect) };
  if (isResized(options)) {
    const order = { purpose: "resized", state: EMPTY_STATE, isReference: true };
    const resized = await run({ ...order, launch: { ...launch, ranks: options.resumeRanks } });
    requireSuccess(resized, rig);
    return { ...local, resized: traceOf(resized.history, dialect) };
  }
  if (!runRemotely) return local;
  // Other hardware gives other digits, so the reference must come from there too.
  const undisturbed = async () => {
    const history = await runRemotely(EMPTY_STATE);
    requireSuccess({ history }, rig);
    return traceOf(history, dialect);
  };
  const reference = await undisturbed();
  return { dialect, comparison, reference, second: await undisturbed(), origin: trace };
}

function notesOn(rig: Rig, recording: RecordedProgram, whyAlone?: ReasonToRunAlone, hasFaults = false): Note[] {
  const { options, places } = rig;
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
    !rig.isTraced && { about: "sampling" },
    rig.cold.isMemoryHidden && { about: "hidden memory" },
    recording.run.end.wasDenied && { about: "a hidden process" },
    recording.thinned && { about: "thinning" },
    mapped.length > 0 && { about: "memory maps", paths: mapped },
  ];
  return notes.filter((note) => typeof note === "object");
}
