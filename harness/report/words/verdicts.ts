import { listed } from "../../base/wording.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { BARS, LINES, UPDATES } from "../../history/reader/reading.ts";
import type { Trace } from "../../history/trace.ts";
import { pointsOf } from "../../history/trace.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Judgement, Proof } from "../../judge/judge.ts";
import type { Trait } from "../../judge/series/traits.ts";
import { MARKERS_EXPLAINED } from "../../storage/upload-markers.ts";
import type { Hindrance } from "../../sweep/faults/fault.ts";
import { BUCKET_MOUNTS } from "../../sweep/media/bucket-mounts.ts";
import { isObject } from "../../sweep/media/state.ts";
import { adviceOn } from "../../sweep/network.ts";
import type { Note, SweepDoubt } from "../../sweep/outcome.ts";
import type { ReasonToRunAlone } from "../../sweep/record/alone.ts";
import { describeLeftOut, describeUnknown } from "./left-out.ts";
import { describePlace, namesOf } from "./places.ts";
import { describeKept, describeProtection } from "./protection.ts";

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const PRINT_STEPS = 'Print lines such as "step=12 loss=0.31"';

export function describeSteps(dialect: Dialect, reference: Trace): string {
  const points = pointsOf(reference);
  const [primary] = dialect;
  if (!primary || points.length === 0) return "no steps";
  const [first, last] = [0, -1].map((end) =>
    describePlace({ axis: primary.axis, position: points.at(end)?.position ?? 0 }),
  );
  const sources = dialect.flatMap(({ source, formats }) =>
    [LINES, BARS, UPDATES].includes(source) ? formats : source,
  );
  return `${first} to ${last}, from ${[...new Set(sources)].join(" and ") || "its count"}`;
}

const namesWhere = ({ traits }: Expectation, holds: (trait: Trait) => unknown) =>
  namesOf([...traits.values()].filter(holds).map(({ series }) => series));

export function describeExpectation(expectation: Expectation): string {
  const { dialect, reference, invariants } = expectation;
  const compared = [
    ...namesWhere(expectation, ({ leftOut }) => !leftOut),
    ...(invariants ? [] : reference.artifacts.keys()),
  ];
  return `${describeSteps(dialect, reference)}; comparing ${listed(compared, 8) || "nothing"}`;
}

export function describeProof({ restarts, series, artifacts, saves, updates, steps }: Proof): string {
  const most = steps || updates;
  const over = most > 0 ? `, over ${counted(most, "step")}` : "";
  const inside = [updates > 0 && "the live state", saves.length > 0 && "the later saves"].filter(
    (each) => each !== false,
  );
  return `${counted(restarts, "restart")} went on in mid-run and matched on ${listed([...inside, ...namesOf(series), ...artifacts])}${over}.`;
}

/** What was held to the reference only within its noise, and what was left out. */
export function describeAllowances({ expectation, inspections }: Judgement): string[] {
  const { hasFixedEnd, scale, invariants } = expectation;
  const noisy = namesWhere(expectation, ({ leftOut, noise, series }) => !leftOut && noise && series.source !== UPDATES);
  const notes = [
    noisy.length > 0 && `Judged within their noise, because two runs from one state differ: ${listed(noisy, 12)}.`,
    scale.noisiest > 0 &&
      `The weights after a restart's first update were judged within their noise, which is at most ${scale.noisiest.toPrecision(1)} of their size.`,
    !hasFixedEnd && !invariants && "Left out, because two runs from one state differ: the number of steps.",
  ];
  return [...describeLeftOut(inspections), ...notes.filter((note) => note !== false)];
}

const startEmpty = (path: string) =>
  isObject(path)
    ? "Use {checkpoint_uri} or --sealed, which start empty."
    : "Name its folder with --checkpoint-dir, which starts empty.";

export function describeDoubt(doubt: SweepDoubt): string {
  switch (doubt.lacks) {
    case "steps":
      return `There is nothing to compare. ${PRINT_STEPS}, describe yours with --metrics, or name a final file with --artifact.`;
    case "a second step":
      return "Only one step was printed, so where restarts pick up cannot be seen. Print or log a line for each step.";
    case "a pick-up":
      return "No restart went on from a checkpoint with steps left to compare. Print a line for each step, and give --resume if the program needs a flag.";
    case "a learned value":
      return "Nothing that depends on what was learned was compared: constants, counters and the learning rate do not. Print the loss at each step.";
    case "a shared save":
      return "The two commands of --resume-as have learned different things by the first save, so no restart has a run to match, and only the probe could check what it loaded. Make the change one that takes effect after a save, as a longer run does.";
    case "tracing":
      return `--faults ${doubt.fault} holds the program at its system calls, which are not traced here. Sweep on Linux, and without --sample.`;
    case "a quiet value":
      return `Two runs from one state differ too much in ${listed(namesOf(doubt.series))} for a fault to show. Seed the program, and save its random state.`;
    case "an answer":
      return describeUnknown(doubt.unknown);
    case "an artifact":
      return `${doubt.path} could not be compared: two runs from one state differ in it, or the restarts draw other random numbers. Name only files that a run writes the same each time.`;
    case "a checkpoint":
      return doubt.written.length > 0
        ? `The program wrote nothing into the checkpoint folder. It wrote ${listed(doubt.written, 4)}. Have it save into that folder, or name its own with --checkpoint-dir.`
        : "The program wrote no checkpoint, and no other file. Have it save often enough for this short run.";
    case "a step to warn at":
      return "The program saved nothing and printed no steps. If it saves only on a signal, have it print each step, as in step=3, so that it can be warned in mid-run. Otherwise have it save during this short run.";
    case "a write":
      return `The program saved nothing, to a folder or to S3.${doubt.written.length > 0 ? ` It wrote only ${listed(doubt.written, 4)}, which a new machine would not have.` : ""} If it found a finished run's checkpoint, name that folder with --checkpoint-dir, which starts empty.`;
    case "the network":
      return `A restart went wrong, and may only have lacked the network. ${adviceOn(doubt)}`;
    case "a fresh start":
      return `The first run resumed from ${doubt.path}, which was already there. ${startEmpty(doubt.path)}`;
    case "a file of its own":
      return `Restarts use ${doubt.path}, which the killed run wrote outside its checkpoint and a new machine would not have. Save it with the rest, or name its folder with --checkpoint-dir.`;
    case "a save in mid-run":
      return "No checkpoint was written between the first step and the last. Have the program save more often.";
    case "that artifact":
      return `The artifact ${doubt.glob} matched no file of the undisturbed run. Give its path from the checkpoint folder or the working one.`;
    case "rows of its own":
      return `Restarts write their metric file anew with its old rows, so where they pick up cannot be seen. ${PRINT_STEPS}.`;
    case "confirmation":
      return `${counted(doubt.states, "crash point")} showed a problem that could not be seen again, as when --max-jobs runs out or the program is not deterministic.`;
    case "budget":
      return `The budget left ${counted(doubt.sorts, "kind")} of crash point untried. Raise --max-points, --max-seconds or --max-jobs.`;
    case "time":
      return `--max-seconds ran out ${describeUnfinished(doubt)}. Raise it, or give the program fewer steps.`;
    case "a shard":
      return doubt.count
        ? `There is no result of ${listed(doubt.missing.map((index) => `shard ${index}/${doubt.count}`))} for this recording. Run ${doubt.missing.length > 1 ? "them" : "it"}, and merge again.`
        : "No shard has left a result for this recording. Run each with --shard and --recording, and merge again.";
  }
}

function describeUnfinished(doubt: SweepDoubt & { lacks: "time" }): string {
  if (doubt.to === "confirm") return `before a restart's problem could be confirmed: ${doubt.id}`;
  const moments = {
    record: "before the program had run twice undisturbed, so no crash point was tried",
    "wait for a restart": "while a restart was taking far longer than the others, and may have hung",
    "test --allow": "before it was tested whether --allow hides another loss",
  };
  return moments[doubt.to];
}

const HINDRANCES: Record<Hindrance, string> = {
  "no handler": "the program has no handler for the signal, which is then a kill like any other",
  withheld: "SageMaker's toolkit withholds the signal",
  "no save": "the program saves no file to strike",
  "no older save": "the program keeps no older save to fall back on",
  "one process": "the program has only one rank",
  "no tracing": "system calls were not traced",
  "another command": "restarts run another command than the first run",
};

export function describeNote(note: Exclude<Note, { about: "SLURM" }>): string {
  switch (note.about) {
    case "a fault that cannot strike":
      return `Not tried, since ${HINDRANCES[note.because]}: ${note.fault}.`;
    case "process ids":
      return "This system gives a run no process ids of its own, so the command's id was not 1. It got its signals as process 1 would.";
    case "refusals":
      return `${BUCKET_MOUNTS[note.storage].name} refused these, and the program went on: ${listed([...new Map(note.refused.map(({ call, path }) => [call, `${call} (${path})`])).values()])}.`;
    case "cold starts":
      return "A run that was forked warm differed from a cold one, so every restart starts cold.";
    case "upload markers":
      return `The program listed its checkpoint folder, and saw ${note.path} there. ${MARKERS_EXPLAINED} If a finding goes with --no-upload-markers, they are its cause.`;
    case "hidden memory":
      return "Calls could not be traced, because this system lets no process read its children's memory. Lower kernel.yama.ptrace_scope to 1, or run with CAP_SYS_PTRACE.";
    case "a hidden process":
      return "Not covered: the writes of a process that made its memory unreadable, as a setuid program does. Give --sample, or run with CAP_SYS_PTRACE.";
    case "an open network":
      return "This system cannot keep runs from the network, so they reached the real one.";
    case "the network":
      return adviceOn(note);
    case "a terminal":
      return "The program holds back what it prints to a file, so it was given a terminal.";
    case "running alone":
      return `Restarts ran one at a time, because ${describeReason(note.reason)}.`;
    case "the probe":
      return `${note.failure ? `The probe failed (${note.failure})` : "The program failed under the probe"}, so the live state was not followed.`;
    case "an unreadable save":
      return `${note.path} could not be parsed, and so was compared as bytes: ${note.reason}`;
    case "the diagnosis":
      return `Some of the program's lines could not be stepped through (${note.failure}), so a finding may lack its cause.`;
    case "a hiding allowance":
      return `--allow was set aside, since it would hide that ${listed(note.names, 4)} ${note.names.length > 1 ? "are" : "is"} lost too.`;
    case "an idle allowance":
      return "--allow had no effect: it needs the probe, which follows PyTorch and JAX programs.";
    case "faults left out":
      return `Not tried, since --faults leaves ${note.faults.length > 1 ? "them" : "it"} out: ${note.faults.join(", ")}.`;
    case "joining":
      return `Stopped ${counted(note.restarts, "restart")} early, once each had joined another from the same save. --exhaustive runs them to the end.`;
    case "sampling":
      return "System calls were not traced, so the folder was sampled every 2 ms, and short-lived states were missed.";
    case "thinning":
      return "Past 8 MiB of one file, or 64 like changes in one save, a state was kept only each time that had doubled. A checkpoint of over 256 files keeps fewer still.";
    case "protection":
      return describeProtection(note.protection);
    case "kept files":
      return describeKept(note.kept);
    case "real files":
      return `Each run wrote these real files, as --unprotected allows: ${listed(note.paths)}.`;
    case "an earlier checkpoint":
      return `The first run read ${note.path}, which was already there, and may have resumed from it. ${startEmpty(note.path)}`;
    case "evidence":
      return `${note.insteadOf} cannot be written, so the report is in a temporary folder. SPOTCHECK_EVIDENCE_DIR chooses another.`;
    case "memory maps":
      return `Writes through memory maps are not covered: ${listed(note.paths)}.`;
  }
}

function describeReason(reason: ReasonToRunAlone): string {
  if (reason.they === "share a port") return `each listens on port ${reason.port}`;
  const reasons = {
    "have no mounts": "this system gives a process no mounts of its own",
    "use every GPU": "each may use every GPU",
    "are not traced": "what else they share cannot be seen",
  };
  return reasons[reason.they];
}
