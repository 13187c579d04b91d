// Tests doubtful causes. A restart is given back all that differed, and then all but one thing, to see if it needs that.
import type { Trace } from "../../history/trace.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Inspection } from "../../judge/inspect.ts";
import { distance, paired, samplesOf } from "../../judge/series/samples.ts";
import { pairsOf } from "../../judge/state/gap.ts";
import { differs } from "../../judge/state/noise.ts";

export interface Outcome {
  inspection: Inspection;
  /** The names that it really was given. */
  repaired: Set<string>;
}

export interface Tested<Thing> {
  /** Each with whether the batches follow from it. */
  needed: Map<Thing, { steersBatches: boolean }>;
  /** Those that the budget did not reach, or that could not be given back. */
  untested: Thing[];
  /** The restart that was given everything. */
  best: Outcome;
}

interface Experiment<Thing> {
  doubtful: Thing[];
  /** Those of them that usually are the cause. If they mend the restart, the others take no test of their own. */
  likely: Thing[];
  /** None is tested unless giving back all of them mends the restart. */
  mustBeSound: boolean;
  /** Restarts with everything given back but these. The same restart is made twice only if it is asked for again. */
  restartWithout(left: Thing[], isAgain?: boolean): Promise<Outcome>;
  wasRepaired(thing: Thing, outcome: Outcome): boolean;
  expectation: Expectation;
}

const MOST_RESTARTS = 12;

export async function whichAreNeeded<Thing>(experiment: Experiment<Thing>): Promise<Tested<Thing>> {
  const { doubtful, likely, restartWithout, wasRepaired, expectation } = experiment;
  const unlikely = doubtful.filter((thing) => !likely.includes(thing));
  const first = await restartWithout(experiment.mustBeSound ? [] : unlikely);
  const isMended = !experiment.mustBeSound && !first.inspection.problem;
  let best = isMended || experiment.mustBeSound || unlikely.length === 0 ? first : await restartWithout([]);
  const needed: Tested<Thing>["needed"] = new Map();
  if (experiment.mustBeSound && best.inspection.problem) return { needed, untested: doubtful, best };
  /** These are not given back: they are not needed, or rightly differ, as a count of what is still to be skipped does. */
  const leftOut = isMended ? unlikely : [];
  const open = doubtful.filter((thing) => !leftOut.includes(thing));
  const untested = open.filter((thing) => !wasRepaired(thing, best));
  const testable = open.filter((thing) => !untested.includes(thing));
  const groups = [
    ...testable.filter((thing) => likely.includes(thing)).map((thing) => [thing]),
    testable.filter((thing) => !likely.includes(thing)),
  ];
  for (let restarts = 0, group = groups.shift(); group; group = groups.shift()) {
    if (group.length === 0) continue;
    if (++restarts > MOST_RESTARTS) {
      untested.push(...group);
      continue;
    }
    const outcome = await restartWithout([...leftOut, ...group]);
    const [only] = group;
    const isAnother = best.inspection.problem ? trainApart(best, outcome, expectation) : outcome.inspection.problem;
    if (!isAnother) continue;
    if (group.length > 1 || !only) groups.unshift(...halvesOf(group));
    else if (isBetter(outcome.inspection, best.inspection)) {
      // What was tested beside it was tested against a spoiled restart.
      groups.push(...[...needed.keys()].map((thing) => [thing]));
      leftOut.push(only);
      needed.clear();
      best = outcome;
    } else needed.set(only, { steersBatches: haveOtherBatches(best, outcome) });
  }
  // Restarts that go their own ways whatever they are given would make everything look needed.
  const isUnsteady =
    needed.size > 0 && best.inspection.problem && trainApart(best, await restartWithout(leftOut, true), expectation);
  return isUnsteady ? { needed: new Map(), untested: doubtful, best } : { needed, untested, best };
}

const halvesOf = <Thing>(things: Thing[]) => [things.slice(0, things.length >> 1), things.slice(things.length >> 1)];

const isBetter = (one: Inspection, other: Inspection) =>
  other.problem !== undefined && (!one.problem || (other.run.code !== 0 && one.run.code === 0));

const updatesOf = ({ inside }: Trace) => [...inside.updates].sort(([a], [b]) => a - b).flatMap(([, own]) => own);

/** A run that only ends sooner has had the same. */
function haveOtherBatches(one: Outcome, other: Outcome): boolean {
  const theirs = updatesOf(other.inspection.run);
  return updatesOf(one.inspection.run).some(
    ({ batches }, index) => String(theirs[index]?.batches ?? batches) !== String(batches),
  );
}

/** For two restarts of which neither is sound: whether they learn other things. */
function trainApart(one: Outcome, other: Outcome, { scale, traits }: Expectation): boolean {
  const [ours, theirs] = [one, other].map(({ inspection }) => updatesOf(inspection.run)) as [Updates, Updates];
  const isApart = ({ values, batches, step }: Updates[number], index: number) =>
    String(batches) !== String(theirs[index]?.batches) ||
    pairsOf(values, theirs[index]?.values).some((pair) => pair[0].part === "weights" && differs(pair, scale, step - 1));
  if (ours.length !== theirs.length || ours.some(isApart)) return true;
  const [printed, others] = [one, other].map(({ inspection }) => samplesOf(inspection.run));
  return [...(printed ?? [])].some(([key, samples]) => {
    const { isLearned, leftOut, noise } = traits.get(key) ?? {};
    // A mean since the last line differs in a first line alone, and harmlessly.
    const gaps = paired(samples, others?.get(key)).filter(([a, b, turn]) => turn > 0 && distance(a, b) > 0);
    return isLearned && !leftOut && !noise && gaps.length > 0;
  });
}

type Updates = ReturnType<typeof updatesOf>;
