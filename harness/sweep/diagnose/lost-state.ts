// Finds each thing that a restart lacks, and why. It makes a save and a restart of its own, and compares those two, so
// that it works whether or not the program is seeded.
import { join } from "node:path";
import { pointsOf } from "../../history/trace.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { Expectation } from "../../judge/expectation.ts";
import { type Inspection, inspect } from "../../judge/inspect.ts";
import { pairingsOf } from "../../judge/series/align.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { EMPTY_STATE, isObject, type State } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { placed } from "../plan/life.ts";
import { savesOf } from "../plan/saves.ts";
import type { Rig } from "../run/rig.ts";
import { type Bundle, bundlesOf } from "./differences.ts";
import { Saved } from "./in-saves.ts";
import { type Joined, joinBeforeUpdate, joinByValues } from "./join.ts";
import { isCertain, type Loss, loaderLossOf, lossesOf } from "./losses.ts";
import { type Outcome, whichAreNeeded } from "./needed.ts";
import type { Notes } from "./notes.ts";
import { type Repair, runRestart, runSaver, type Stepped, type Stepping } from "./runs.ts";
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
const seamOf = ({ overlaps: [overlap] }: Inspection) => overlap?.reference[overlap.start]?.step;

export async function findLostState(sweep: Diagnosing, subject: Subject): Promise<LostState> {
  const { point, inspection, earlier } = subject;
  const isOfReference = inspection.overlaps[0]?.reference[0] === sweep.expectation.reference.inside.updates.get(0)?.[0];
  const updatesBefore = earlier && isOfReference ? (seamOf(earlier.inspection) ?? 1) - 1 : 0;
  const seam = seamOf(inspection);
  const window = { seam: seam && seam - updatesBefore, values: scratchFolder("values", sweep.places.exchange) };
  const start = earlier?.point.state ?? EMPTY_STATE;
  const saver = await runSaver(sweep, start, window);
  const nothing = { saver, remaining: [], isComplete: false };
  const save = saver.trace.code === 0 ? saveOf(saver, subject, sweep.expectation) : undefined;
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
  const ranks = joinRanks(saver.notes, restart.notes, seam === undefined ? save.changes[0]?.at : undefined);
  if (ranks.length === 0 || (!restart.inspection.problem && inspection.problem?.kind !== "lost-work"))
    return { ...nothing, restart };

  const differing = ranks.map((joined) => ({ joined, bundles: bundlesOf(joined) }));
  const all = differing.flatMap(({ bundles }) => bundles);
  const { lost } = restart.inspection;
  const certain = new Set(all.filter((bundle) => isCertain(bundle, lost)).map(({ name }) => name));
  const doubtful = [...new Set(all.toSorted(byLikelihood).map(({ name }) => name))].filter(
    (name) => !certain.has(name),
  );
  const isSettled = doubtful.length === 0 && lost.every(({ part }) => part !== "data" && part !== "random");
  const tested =
    isSettled || all.length === 0
      ? undefined
      : await whichAreNeeded({
          doubtful,
          expectation,
          async restartWithout(left): Promise<Outcome> {
            const repairs = differing.flatMap(({ joined, bundles }) =>
              repairsOf(
                joined,
                bundles.filter(({ name }) => !left.includes(name)),
              ),
            );
            return repairs.length > 0 ? restartWith({ repairs, isCold }) : restart;
          },
          wasRepaired: (name, { repaired }) =>
            all.some(
              (bundle) => bundle.name === name && bundle.differences.some(({ place }) => repaired.has(place.name)),
            ),
        });

  const saved = await contentsOf(sweep, last.state, restart.trace.read ?? []);
  const losses = differing.flatMap(({ joined, bundles }) => {
    const otherRanks = ranks.flatMap((other) => (other === joined ? [] : other.saver));
    const evidence = { ...joined, saved, otherRanks, differing: bundles.flatMap(({ differences }) => differences) };
    const rank = ranks.length > 1 ? joined.saver.timeline.notes.rank : undefined;
    return bundles
      .filter(({ name }) => certain.has(name) || tested?.needed.has(name))
      .flatMap((bundle) => lossesOf(bundle, evidence, tested?.needed.get(bundle.name)?.steersBatches ?? false))
      .map((loss) => ({ ...loss, rank }));
  });
  const best = tested?.best.inspection ?? restart.inspection;
  const isExplained = ({ part }: Lost) => !tested && losses.some((loss) => loss.part === part);
  const remaining = best.problem ? best.lost.filter((each) => !isExplained(each)) : [];
  const hasOtherBatches =
    best.problem &&
    best.overlaps.some(({ reference, start, run }) => reference[start]?.batches.at(-1) !== run[0]?.batches.at(-1));
  const ofLoader = hasOtherBatches && ranks[0] ? loaderLossOf(ranks[0]) : undefined;
  return {
    saver,
    restart,
    checkpoint: { state: last.state, saved, joins: ranks },
    losses: [...firstOfEach(losses), ...(ofLoader ? [ofLoader] : [])],
    remaining: ofLoader ? remaining.filter(({ part }) => part !== "data" && part !== "random") : remaining,
    isComplete: !tested?.untested.length && (!best.problem || best.lost.some(({ part }) => part === "data")),
  };
}

/** The save of this run that stands for the one that the crash point ends. */
function saveOf(saver: Awaited<ReturnType<typeof runSaver>>, { point, earlier }: Subject, expectation: Expectation) {
  const steps = earlier
    ? (pairingsOf(saver.trace, expectation)[0]?.alignment.points ?? [])
    : pointsOf(saver.trace).entries();
  const changes = placed(saver.changes, steps, earlier?.point.kill.reached ?? -1);
  const life = { start: earlier?.point.state ?? EMPTY_STATE, changes, metricFiles: saver.trace.inside.metricFiles };
  const saves = savesOf(life, expectation.read).filter(({ files }) => files.length > 0);
  const isAtSameStep = ({ changes }: (typeof saves)[number]) =>
    changes.at(-1)?.reached === point.kill.reached || changes[0]?.reached === point.kill.save?.begun;
  const alike = saves.filter(isAtSameStep);
  return alike.length === 1 ? alike[0] : savesOf(life, expectation.read, false)[point.save ?? -1];
}

/** `savedAt` is given for a program with no updates. */
function joinRanks(savers: Notes[], restarts: Notes[], savedAt?: number): Joined[] {
  const hasSeam = ({ steps }: Notes) => savedAt !== undefined || steps.some(({ site }) => site.detail === "seam");
  const longestFirst = (all: Notes[]) => all.filter(hasSeam).sort((a, b) => b.steps.length - a.steps.length);
  const ranks = [...new Set(savers.map(({ rank }) => rank))].sort((a, b) => a - b);
  return ranks.flatMap((rank) => {
    const [ours, theirs] = [savers, restarts].map((all) => longestFirst(all).find((notes) => notes.rank === rank));
    if (!ours || !theirs) return [];
    const [saver, restart] = [new Timeline(ours), new Timeline(theirs)];
    return (savedAt === undefined ? joinBeforeUpdate(saver, restart) : joinByValues(saver, restart, savedAt)) ?? [];
  });
}

function byLikelihood(a: Bundle, b: Bundle): number {
  const isNumber = ({ differences }: Bundle) => differences.every(({ place }) => /number|text/.test(place.kind));
  return Number(isNumber(a)) - Number(isNumber(b));
}

function repairsOf({ restart: { timeline, first } }: Joined, bundles: Bundle[]): Repair[] {
  const { steps, rank } = timeline.notes;
  const differences = bundles.flatMap((bundle) => bundle.differences);
  const placeOf = (index: number) => {
    const { frames = [], detail = "" } = steps[index]?.site ?? {};
    return { frames: frames.map(({ file, line }): [string, number] => [file, line]), detail };
  };
  return [...new Set(differences.map(({ step }) => step))].map((step) => {
    const isHere = (index: number) => JSON.stringify(placeOf(index)) === JSON.stringify(placeOf(step));
    const values = differences.flatMap((each): Repair["values"] =>
      each.step === step ? [[each.place.name, each.wanted.digest]] : [],
    );
    return { rank, ...placeOf(step), visits: [...steps.keys()].slice(first, step + 1).filter(isHere).length, values };
  });
}

/** A loss that several ranks have is told of the first. */
function firstOfEach(losses: Loss[]): Loss[] {
  const isSame = (a: Loss, b: Loss) => a.name === b.name && a.why?.is === b.why?.is;
  return losses.filter((loss) => losses.find((other) => isSame(loss, other)) === loss);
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
    return new Saved(new Map(paths.map((path, index) => [path, contents[index] ?? { keys: [], isWhole: false }])));
  } finally {
    await removeFolder(folder);
  }
}
