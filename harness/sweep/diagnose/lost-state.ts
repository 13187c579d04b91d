// Finds each thing that a restart lacks, and why. It makes a save and a restart of its own, and compares those two, so
// that it works whether or not the program is seeded.
import { join } from "node:path";
import { pointsOf } from "../../history/trace.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { Expectation } from "../../judge/expectation.ts";
import { type Inspection, inspect } from "../../judge/inspect.ts";
import { pairingsOf } from "../../judge/series/align.ts";
import { gapOf, pairsOf } from "../../judge/state/gap.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { EMPTY_STATE, isObject, type State } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { placed } from "../plan/life.ts";
import { savesOf } from "../plan/saves.ts";
import type { RecordedProgram } from "../record/record.ts";
import type { Rig } from "../run/rig.ts";
import { Saved } from "./in-saves.ts";
import { type Joined, joinBeforeUpdate, joinByValues } from "./join.ts";
import type { Loss } from "./losses.ts";
import type { Notes } from "./notes.ts";
import { type Repair, runRestart, runSaver, type Stepped, type Stepping } from "./runs.ts";
import { lossesBetween } from "./shown.ts";
import { Timeline } from "./timeline.ts";

export interface Diagnosing extends Stepping, Pick<Rig, "store" | "saveReader"> {
  expectation: Expectation;
}

/** A crash point between saves, and the restart that the sweep made from it. */
export interface Subject {
  point: CrashPoint;
  inspection: Inspection;
  /** For a second kill, the first. */
  earlier?: Subject;
}

export interface LostState {
  saver: Stepped;
  restart?: Stepped;
  /** None, if the fault did not show again, or the runs could not be laid beside each other. */
  losses?: Loss[];
  /** What that restart began from. */
  checkpoint?: { state: State; saved: Saved; joins: Joined[] };
  /** What the judge still found lacking in a restart that was given all of those back. */
  remaining: Lost[];
  /** Each value that differed was tested, so nothing else was lost. */
  isComplete: boolean;
}

const MOST_FILES = 100;

/** The number of the update that follows the save, in the run that it was cut from. None for a program with no updates. */
function seamOf({ point, inspection, earlier }: Subject, recording: RecordedProgram): number | undefined {
  const { trace: reference, life } = recording;
  const [overlap] = inspection.overlaps;
  const update = overlap?.reference[overlap.start];
  const weights = pairsOf(update?.values, overlap?.run[0]?.values).filter(([{ role }]) => role === "trained");
  const updates = reference.inside.updates.get(0) ?? [];
  if (earlier) {
    const isOfReference = overlap?.reference[0] === updates[0];
    return update && update.step - (isOfReference ? (seamOf(earlier, recording) ?? 1) - 1 : 0);
  }
  // A save in the background lands some updates after the one that it holds.
  const isBackground =
    point.kill.save?.begun !== point.kill.reached ||
    life.changes.some(({ state, background }) => background && state === point.state);
  const isPlaced = isBackground || (weights.length > 0 && weights.every((pair) => gapOf(...pair) === 0));
  if (update && isPlaced) return update.step;
  return updates.length > 0 ? updates.filter(({ at }) => at <= point.kill.at).length + 1 : undefined;
}

export async function findLostState(sweep: Diagnosing, subject: Subject): Promise<LostState> {
  const { point, inspection, earlier } = subject;
  const seam = seamOf(subject, sweep.recording);
  const window = { seam, values: scratchFolder("values", sweep.places.exchange) };
  const start = earlier?.point.state ?? EMPTY_STATE;
  const saver = await runSaver(sweep, start, window);
  const nothing = { saver, remaining: [], isComplete: false };
  const save = saver.trace.code === 0 ? saveOf(saver, subject, sweep.expectation, seam) : undefined;
  const last = save?.changes.at(-1);
  if (!save || !last) return nothing;

  const expectation: Expectation = {
    ...sweep.expectation,
    ...(!earlier && { reference: saver.trace, origin: undefined, isOriginAlike: true }),
    comparison: { ...sweep.expectation.comparison, allow: [] },
  };
  const { previous: _previous, save: _save, ...kill } = { ...point.kill, at: last.at };
  const restartWith = async (how: { repairs?: Repair[]; isCold?: boolean }) => {
    const stepped = await runRestart(sweep, last.state, { ...window, seam: seam && 1, ...how });
    const restart = { kill, runs: [stepped.trace], origin: earlier && saver.trace };
    const repaired = new Set(stepped.notes.flatMap((notes) => [...notes.repaired]));
    return { ...stepped, repaired, inspection: inspect(stepped.trace, restart, expectation, false) };
  };
  let restart = await restartWith({});
  // Forks of one interpreter share a hash seed, which hides what follows from the order of a set.
  const isCold = !restart.inspection.problem && sweep.recording.launch.warm;
  if (isCold) restart = await restartWith({ isCold });
  const ranks = joinRanks(saver.notes, restart.notes, save.changes[0]?.at ?? 0);
  if (ranks.length === 0 || (!restart.inspection.problem && inspection.problem?.kind !== "lost-work"))
    return { ...nothing, restart };

  const saved = await contentsOf(sweep, last.state, restart.trace.read ?? []);
  const found = await lossesBetween(ranks, saved, {
    expectation,
    restart,
    restartWith: (repairs) => restartWith({ repairs, isCold }),
  });
  if (!found) return { ...nothing, restart };
  // The judge counts a restart back from its end, so one that ends elsewhere may be laid beside another update.
  const [overlap] = restart.inspection.overlaps;
  const remaining = earlier || !overlap || overlap.reference[overlap.start]?.step === seam ? found.remaining : [];
  return { saver, restart, ...found, remaining, checkpoint: { state: last.state, saved, joins: ranks } };
}

/** The save of this run that stands for the one that the crash point ends. */
function saveOf(
  saver: Awaited<ReturnType<typeof runSaver>>,
  { point, earlier }: Subject,
  expectation: Expectation,
  seam?: number,
) {
  const steps = earlier
    ? (pairingsOf(saver.trace, expectation)[0]?.alignment.points ?? [])
    : pointsOf(saver.trace).entries();
  const changes = placed(saver.changes, steps, earlier?.point.kill.reached ?? -1);
  const life = { start: earlier?.point.state ?? EMPTY_STATE, changes, metricFiles: saver.trace.inside.metricFiles };
  const saves = savesOf(life, expectation.read).filter(({ files }) => files.length > 0);
  // Ranks race to print, so a save is placed better by the updates than by the lines.
  const [before, after] = [-2, -1].map(
    (offset) => saver.trace.inside.updates.get(0)?.[(seam ?? Number.NaN) + offset]?.at,
  );
  const inWindow = saves.filter(
    ({ changes: [first] }) =>
      first && !first.background && first.at > (before ?? Infinity) && first.at <= (after ?? Infinity),
  );
  if (inWindow.length > 0) return inWindow.at(-1);
  const isAtSameStep = ({ changes }: (typeof saves)[number]) =>
    changes.at(-1)?.reached === point.kill.reached || changes[0]?.reached === point.kill.save?.begun;
  const alike = saves.filter(isAtSameStep);
  return alike.length === 1 ? alike[0] : savesOf(life, expectation.read, false)[point.save ?? -1];
}

function joinRanks(savers: Notes[], restarts: Notes[], savedAt: number): Joined[] {
  const worthOf = ({ steps }: Notes) => steps.length + 1e6 * Number(steps.some(({ site }) => site.detail === "seam"));
  const ranks = [...new Set(savers.map(({ rank }) => rank))].sort((a, b) => a - b);
  return ranks.flatMap((rank) => {
    // A launcher or a loader's worker has the same rank, and far fewer steps.
    const [ours, theirs] = [savers, restarts].map(
      (all) => all.filter((notes) => notes.rank === rank).sort((a, b) => worthOf(b) - worthOf(a))[0],
    );
    if (!ours || !theirs) return [];
    const [saver, restart] = [new Timeline(ours), new Timeline(theirs)];
    return joinBeforeUpdate(saver, restart) ?? joinByValues(saver, restart, savedAt) ?? [];
  });
}

/** What the restart read comes first, and then the newest. */
async function contentsOf({ store, places, saveReader }: Diagnosing, state: State, read: string[]): Promise<Saved> {
  const files = [...state].filter(([, { type }]) => type === "file");
  const worthOf = ([path, { mtime }]: (typeof files)[number]) => mtime + (read.includes(path) ? 1e15 : 0);
  const paths = files.sort((a, b) => worthOf(b) - worthOf(a)).map(([path]) => path);
  const asFile = (path: string) => (isObject(path) ? path.replace("://", "/") : path.replace(/^\//, ""));
  const folder = scratchFolder("saves", places.scratch);
  try {
    await store.restore(new Map([...state].map(([path, entry]) => [asFile(path), entry])), folder);
    const contents = await saveReader.contentsOf(paths.slice(0, MOST_FILES).map((path) => join(folder, asFile(path))));
    return new Saved(
      new Map(paths.map((path, index) => [path, contents[index] ?? { keys: [], isWhole: false }])),
      read,
    );
  } finally {
    await removeFolder(folder);
  }
}
