import { join, resolve } from "node:path";
import { maskDeep } from "../base/secrets.ts";
import { traceOf } from "../history/trace.ts";
import { makeEvidenceFolder } from "../hosts/evidence-folder.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import type { Kept } from "../hosts/set-aside.ts";
import { judge } from "../judge/judge.ts";
import { readBaseline } from "../model/baseline.ts";
import type { Settings } from "../model/settings.ts";
import type { SweepOptions, VerifyOptions } from "../model/verify-options.ts";
import { type Beginning, begin } from "./begin.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { lossesHiddenByAllowance, withoutAllowance } from "./diagnose/allowance.ts";
import { diagnoser, mayStepThrough } from "./diagnose/diagnose.ts";
import { saverOnce } from "./diagnose/runs.ts";
import { explore } from "./explore.ts";
import { faultsOf } from "./faults/faults.ts";
import { needOf } from "./network.ts";
import { comparisonOf, readOptions } from "./options.ts";
import type { Note, Observer, SweepDoubt, SweepOutcome } from "./outcome.ts";
import type { ReasonToRunAlone } from "./record/alone.ts";
import { earlierCheckpointOf, sharedFilesOf } from "./record/outside.ts";
import type { RecordedProgram } from "./record/record.ts";
import { saveReplay } from "./replay/save.ts";
import type { Rig } from "./run/rig.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";
import { deadlineOf, undefinedIfOutOfTime } from "./time-limit.ts";
import { withRig } from "./with-rig.ts";

type Results = Omit<SweepOutcome, "command" | "openings" | "secrets" | "evidence" | "seconds">;

/** Tries every crash point of a program: record, plan, restart and confirm. */
export async function sweep(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepOutcome> {
  const startedAt = Date.now();
  const options = readOptions(given);
  const deadline = deadlineOf(options);
  const { faults, leftOut } = faultsOf(options);
  const baseline = readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const { folder: evidence, insteadOf } = makeEvidenceFolder(settings, "verify");
  const notes: Note[] = insteadOf ? [{ about: "evidence", insteadOf }] : [];

  async function resultsOf(rig: Rig, beginning: Beginning, tell: Observer["tell"]): Promise<Results> {
    const known = { ...rig, ...beginning, faults, tell, baseline, evidence, deadline };
    const firstSaver = saverOnce(known);
    // The diagnosis hears of it, should that run fail.
    const meanwhile = mayStepThrough(known) ? () => firstSaver().catch(() => {}) : undefined;
    const explored = await explore({ ...known, meanwhile });
    const hidden = await lossesHiddenByAllowance(known, explored).catch(undefinedIfOutOfTime);
    if (hidden?.length) notes.push({ about: "a hiding allowance", names: hidden });
    const judging = hidden?.length ? withoutAllowance(known) : known;
    const confirmation = await confirm(judging, explored);
    const unfinished: SweepDoubt | undefined = hidden ? undefined : { lacks: "time", to: "test --allow" };
    const untraced = explored.hindered.find(({ because }) => because === "no tracing");
    const conclusion = await conclude({
      ...judging,
      explored,
      confirmation,
      gap: beginning.gap ?? unfinished ?? (untraced && { lacks: "tracing", fault: untraced.fault }),
      diagnose: diagnoser({ ...known, firstSaver }, { ...explored, ...confirmation, ...confirmation.judgement }),
      saveReplay: (folder, finding) => saveReplay(judging, folder, finding),
    });
    const [failure] = conclusion.faults.flatMap(({ diagnosis }) => diagnosis.failure ?? []);
    if (failure) notes.push({ about: "the diagnosis", failure });
    const joined = new Set([...explored.trials.values()].flat().filter(({ hasJoined }) => hasJoined)).size;
    if (joined > 0) notes.push({ about: "joining", restarts: joined });
    // A failure is not mistaken for a sweep that tried everything.
    if (conclusion.verdict !== "fail") {
      if (leftOut.length > 0) notes.push({ about: "faults left out", faults: leftOut });
      notes.push(...explored.hindered.map((each) => ({ about: "a fault that cannot strike", ...each }) as const));
    }
    const { recording, whyAlone } = beginning;
    const ofScheduler = schedulerOf(options).notesOn?.({ ...recording.run, trace: recording.trace }, explored.warned);
    return {
      ...conclusion,
      notes: [...(ofScheduler ?? []), ...notesOn(rig, recording, whyAlone, conclusion.faults.length > 0)],
    };
  }

  async function sweepWith(rig: Rig, merged?: Beginning): Promise<SweepOutcome> {
    const { secrets } = rig;
    const tell: Observer["tell"] = (event) =>
      observer.tell(event.is === "suspected" ? { ...event, killed: maskDeep(event.killed, secrets) } : event);
    const beginning = merged ?? (await begin(rig, settings, tell).catch(undefinedIfOutOfTime));
    const results = beginning
      ? await resultsOf(rig, beginning, tell).finally(beginning.close)
      : resultsWithoutARecording(options);
    const openings = { network: options.network, unprotected: options.unprotected };
    const seconds = (Date.now() - startedAt) / 1000;
    return { ...results, command: options.command, openings, secrets, evidence, seconds };
  }

  const onKept = (kept: Kept) => notes.push({ about: "kept files", kept });
  const setting = { histories: join(evidence, "histories"), onKept, deadline };
  try {
    const withRuns = options.merge ? (await import("./shards/shards.ts")).withShards : withRig;
    const outcome = await withRuns(options, setting, observer, sweepWith);
    return { ...outcome, notes: [...outcome.notes, ...notes] };
  } catch (error) {
    await retireEvidence(evidence, settings);
    throw error;
  }
}

function resultsWithoutARecording(options: SweepOptions): Results {
  const reference = traceOf({ path: "", events: [] }, []);
  const judgement = judge({ dialect: [], reference, restarts: [], comparison: comparisonOf(options) });
  const doubt = { lacks: "time", to: "record" } as const;
  return { verdict: "inconclusive", doubt, judgement, faults: [], points: [], unused: [], notes: [] };
}

function notesOn(rig: Rig, recording: RecordedProgram, whyAlone?: ReasonToRunAlone, hasFaults = false): Note[] {
  const { options, places } = rig;
  const { mapped = [], markers: [marker] = [] } = recording.run.end;
  const { unreadable, updates } = recording.trace.inside;
  const unreached = [...new Set([recording.second, recording.run].flatMap(({ end }) => end.unreached ?? []))];
  const refused = recording.trace.refusedByMount;
  const shared = sharedFilesOf(recording.run, places);
  const earlier = earlierCheckpointOf(recording.run, recording.life, options);
  const notes: (Note | false | undefined)[] = [
    places.protection.by !== "layers" && { about: "protection", protection: places.protection },
    places.network === "real" && options.network === "none" && { about: "an open network" },
    unreached.length > 0 && { about: "the network", ...needOf(unreached, options) },
    options.storage && refused.length > 0 && { about: "refusals", storage: options.storage, refused },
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
