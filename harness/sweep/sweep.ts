import { join, resolve } from "node:path";
import { mask } from "../base/secrets.ts";
import { traceOf } from "../history/trace.ts";
import { shownWord } from "../model/placeholders.ts";
import { newEvidenceFolder, type Settings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { readBaseline } from "./baseline.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { explore } from "./explore.ts";
import { EMPTY_STATE } from "./media/state.ts";
import { comparisonOf, readOptions } from "./options.ts";
import type { Note, Observer, SweepOutcome } from "./outcome.ts";
import { type ReasonToRunAlone, reasonToRunAlone } from "./record/alone.ts";
import { type Recording, record, requireSuccess } from "./record/record.ts";
import type { RemoteRestarter } from "./restart/on-sagemaker.ts";
import { localRestarter } from "./restart/restarter.ts";
import type { References } from "./restart/trials.ts";
import { openRig, type Rig } from "./run/rig.ts";

/** Tries every crash point of a program: record, plan, restart and confirm. */
export async function sweep(given: VerifyOptions, settings: Settings, observer: Observer): Promise<SweepOutcome> {
  const options = readOptions(given);
  const baseline = await readBaseline(options.baseline && resolve(options.cwd, options.baseline));
  const startedAt = Date.now();
  const evidence = newEvidenceFolder(settings, "verify");
  const rig = await openRig(options, { histories: join(evidence, "histories") }, observer.signal);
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
    return {
      ...(await conclude({ rig, recording, explored, confirmation, baseline, evidence })),
      command: mask(options.command.map(shownWord).join(" "), rig.secrets),
      notes: notesOn(rig, recording, whyAlone),
      evidence,
      seconds: (Date.now() - startedAt) / 1000,
    };
  } finally {
    await remote?.close();
    await rig.close();
  }
}

async function openRemote(rig: Rig, { dialect, cold }: Recording, settings: Settings, observer: Observer) {
  const { JOB_OVERHEAD_SECONDS, sagemakerRestarter } = await import("./restart/on-sagemaker.ts");
  const jobs = rig.options.maxJobs ?? 0;
  observer.tell({
    is: "remote",
    jobs,
    instanceType: settings.instanceType,
    isLocalCloud: settings.target !== "aws",
    hours: (jobs * (cold.seconds + JOB_OVERHEAD_SECONDS)) / 3600,
    mostHours: (jobs * settings.timeoutSeconds) / 3600,
  });
  return sagemakerRestarter(rig, dialect, cold.seconds, settings);
}

async function referencesOf(
  rig: Rig,
  { dialect, trace, cold }: Recording,
  remote?: RemoteRestarter,
): Promise<References> {
  const comparison = comparisonOf(rig.options);
  if (!remote) return { dialect, comparison, reference: trace, second: traceOf(cold.history, dialect) };
  // Other hardware gives other digits, so the reference must come from there too.
  const undisturbed = async () => {
    const history = await remote.run(EMPTY_STATE);
    requireSuccess(history);
    return traceOf(history, dialect);
  };
  return { dialect, comparison, reference: await undisturbed(), second: await undisturbed(), isElsewhere: true };
}

function notesOn({ options, starters }: Rig, recording: Recording, whyAlone: ReasonToRunAlone | undefined): Note[] {
  const { mapped = [] } = recording.run.end;
  const notes: (Note | false | undefined)[] = [
    recording.mustStartCold && { about: "cold starts" },
    recording.manner.terminal && { about: "a terminal" },
    whyAlone && options.jobs > 1 && { about: "running alone", reason: whyAlone },
    !starters.traces && { about: "sampling" },
    recording.thinned && { about: "thinning" },
    mapped.length > 0 && { about: "memory maps", paths: mapped },
  ];
  return notes.filter((note) => typeof note === "object");
}
