import { InputError } from "../../base/errors.ts";
import { groupBy } from "../../base/group-by.ts";
import { type Axis, gaugesOf, positionOf, type Ruler, rulerOf } from "./axis.ts";
import {
  BARS,
  countValues,
  type Format,
  formOf,
  LINES,
  MOST_VALUES,
  namesOf,
  type Reading,
  shapeOf,
  UPDATES,
} from "./reading.ts";
import type { Placed } from "./readings.ts";

/** How one source of a program tells its progress. It is learned from an undisturbed run, and used for all its runs. */
export interface SourceDialect {
  source: string;
  axis: Axis;
  /** The shape of the training lines. */
  main: string;
  /** The names that those mostly have. */
  mainNames: string;
  /** Each shape that was seen. One with a ruler says where it belongs, and any other belongs to the step before it. */
  shapes: Map<string, Shape>;
  /** The shape of the lines that announce an epoch, for those that name none. */
  heading?: string;
  /** The forms that stand only before training begins. */
  settings: Set<string>;
  /** The forms that stand only after it has ended. */
  closing: Set<string>;
  formats: Format[];
  steps: number;
}

interface Shape {
  ruler?: Ruler;
  names: Set<string>;
  /** What is named like a counter and does not advance, such as an episode's `steps`. It is a value like any other. */
  gauges: string[];
}

/** The first source gives the steps. The others are compared as well. */
export type Dialect = SourceDialect[];

export const tooManyValues = (): InputError =>
  new InputError("The program printed more than 100,000 metric values or steps. Run fewer steps, or print less often.");

/** A sweep keeps each source's values for every restart. */
export function refuseTooManyValues(readings: Placed[]): void {
  for (const [source, own] of groupBy(withNamesakesApart(readings), ({ source }) => source))
    if (source !== UPDATES && countValues(own) > MOST_VALUES) throw tooManyValues();
}

export function learnDialect(all: Placed[]): Dialect {
  const readings = withNamesakesApart(all);
  const sources = [...new Set(readings.map(({ source }) => source))].flatMap(
    (source) => learnSource(source, readingsFor(source, readings)) ?? [],
  );
  // The probe's count stands in only for a program that tells of no steps itself.
  const tellsItself = sources.some(({ source, steps }) => source !== UPDATES && steps > 1);
  const used = sources.filter(({ source }) => !tellsItself || source !== UPDATES);
  return used.sort((a, b) => standingOf(b) - standingOf(a));
}

/** Such as `train/stats.json` and `val/stats.json`. */
function withNamesakesApart(readings: Placed[]): Placed[] {
  const hasNamesakes = (own: Placed[]) => new Set(own.map(({ longSource }) => longSource)).size > 1;
  const shared = [...groupBy(readings, ({ source }) => source)].flatMap(([source, own]) =>
    hasNamesakes(own) ? source : [],
  );
  return readings.map((each) =>
    shared.includes(each.source) ? { ...each, source: each.longSource ?? each.source } : each,
  );
}

export const isFrom = (source: string, reading: Reading): boolean =>
  reading.source === source || reading.longSource === source;

/** Bars also get the printed lines that have no values, since one of those may announce their epoch. */
export function readingsFor(source: string, readings: Placed[]): Placed[] {
  return readings.filter((reading) => {
    if (source !== BARS) return isFrom(source, reading);
    return reading.source === BARS ? reading.values.length > 0 : reading.source === LINES && isHeading(reading);
  });
}

const isHeading = ({ values, counters }: Reading) => values.length === 0 && Object.keys(counters).join() === "epoch";

/** Counted lines say best where a restart picked up: a file may carry old rows, and a bar may drop frames. */
function standingOf({ source, axis, steps, shapes }: SourceDialect): number {
  const hasValues = [...shapes.values()].some(({ names }) => [...names].some(Boolean));
  const isSturdy = source === LINES && axis !== "line" && steps > 2 && hasValues;
  return isSturdy ? Infinity : steps + (source === LINES ? 0.5 : 0);
}

interface Candidate {
  shape: string;
  lines: Placed[];
  ruler: Ruler;
  heading?: string;
  steps: number;
}

function learnSource(source: string, readings: Placed[]): SourceDialect | undefined {
  const byShape = groupBy(readings, shapeOf);
  const own = [...byShape].filter(([, lines]) => lines[0]?.source === source);
  const candidates = own.flatMap(([shape, lines]) => candidateOf(shape, lines, readings) ?? []);
  const [main] = candidates.toSorted((a, b) => weightOf(b) - weightOf(a));
  if (!main) return undefined;

  const { settings, closing } = formsOutside(main, readings);
  const rulerFor = rulersBeside(main);
  const shapes: SourceDialect["shapes"] = new Map();
  for (const [shape, all] of own) {
    const lines = all.filter((line) => !settings.has(formOf(line)));
    if (lines.length === 0) continue;
    const ofOneRank = ofLeadingSpeaker(lines);
    shapes.set(shape, {
      ruler: shape === main.shape ? main.ruler : rulerFor(lines),
      names: new Set(lines.map(namesOf)),
      gauges: gaugesOf(ofOneRank, epochsOf(ofOneRank, readings, main.heading), shape === main.shape),
    });
  }
  const told = readings.filter((line) => line.source === source && line.values.length > 0);
  const formats = told.filter((line) => !settings.has(formOf(line)) && !closing.has(formOf(line)));
  return {
    source,
    axis: main.ruler.axis,
    main: main.shape,
    mainNames: namesOf(commonestForm(main.lines)[0] as Placed),
    heading: main.heading,
    steps: main.steps,
    formats: [...new Set(formats.map(({ format }) => format))],
    shapes,
    settings,
    closing,
  };
}

function candidateOf(shape: string, all: Placed[], readings: Placed[]): Candidate | undefined {
  const lines = withoutSettings(all);
  const first = lines[0] as Placed;
  const above = readings.findLast((line) => line.order < first.order && isHeading(line));
  const heading = above && !("epoch" in first.counters) ? shapeOf(above) : undefined;
  const ofOneRank = ofLeadingSpeaker(lines);
  const epochs = epochsOf(ofOneRank, readings, heading);
  const ruler = rulerOf(ofOneRank, epochs);
  if (ruler) {
    const steps = new Set(ofOneRank.map((line, index) => positionOf(line, ruler, epochs[index]))).size;
    return { shape, lines, ruler, steps, heading: ruler.axis === "epoch and step" ? heading : undefined };
  }
  // With no counter, a number that is printed once or twice is a setting and not a metric.
  const repeated = commonestForm(lines);
  const steps = ofLeadingSpeaker(repeated).length;
  const isTraining = steps > 2 && namesOf(repeated[0] as Placed) && first.source !== BARS;
  return isTraining ? { shape, lines: repeated, ruler: { axis: "line" }, steps } : undefined;
}

export const speakerOf = ({ host, rank }: Placed): string => `${host} ${rank}`;

const largestOf = (groups: Map<string, Placed[]>) =>
  [...groups.values()].reduce((most, group) => (group.length > most.length ? group : most));

const commonestForm = (lines: Placed[]) => largestOf(groupBy(lines, namesOf));

/** Hosts and ranks print out of turn, so only the lines of one of them are in order. */
const ofLeadingSpeaker = (lines: Placed[]) => largestOf(groupBy(lines, speakerOf));

/** A line of settings can have the shape of a step, but its names do not come again with another count. */
function withoutSettings(lines: Placed[]): Placed[] {
  const counts = (form: Placed[]) => new Set(form.map(({ counters }) => JSON.stringify(counters))).size;
  const recurring = [...groupBy(lines, namesOf).values()].find((form) => counts(form) > 1);
  if (!recurring) return lines;
  const [first] = recurring as [Placed];
  // A first step may lack the values that need a step before them.
  const isFirstStep = ({ values }: Placed) => values.every(([name]) => first.values.some(([other]) => other === name));
  return lines.filter((line) => line.order >= first.order || isFirstStep(line));
}

function epochsOf(lines: Placed[], readings: Placed[], heading: string | undefined): (number | undefined)[] {
  const headings = heading === undefined ? [] : readings.filter((line) => shapeOf(line) === heading);
  let next = 0;
  return lines.map(({ counters, order }) => {
    while ((headings[next]?.order ?? Infinity) < order) next++;
    return counters.epoch ?? headings[next - 1]?.counters.epoch;
  });
}

/** The finest lines win. Lines with no counter, with no values, or that say they evaluate must be much finer to. */
function weightOf({ steps, ruler, lines }: Candidate): number {
  const [{ label = "" } = {}] = lines;
  const hasValues = lines.some(({ values }) => values.length > 0);
  const evaluates = /\b(test|val|valid|validation|eval|evaluation|evaluating)\b/i.test(label);
  if (ruler.axis === "line") return Math.min(steps, 2) - 0.4 - Number(evaluates) / 4;
  if (!hasValues) return label ? Math.min(steps, 1.5) - 0.1 : Math.min(steps, 2) - 0.1;
  return evaluates ? Math.min(steps, 2) - 0.2 : steps;
}

function formsOutside({ lines, steps }: Candidate, readings: Placed[]) {
  const first = (lines[0] as Placed).order;
  // The lines of the last step may go on after its first, and a closing line may have the training lines' shape.
  const lastOfTraining = (commonestForm(lines).at(-1) as Placed).order;
  const settings = new Set<string>();
  const closing = new Set<string>();
  const namesInTraining = new Set(
    readings
      .filter(({ order }) => order >= first && order <= lastOfTraining)
      .flatMap((line) => line.values.map(([name]) => `${shapeOf(line)} ${name}`)),
  );
  const isNew = (line: Placed) => !line.values.some(([name]) => namesInTraining.has(`${shapeOf(line)} ${name}`));
  for (const [form, own] of groupBy(readings, formOf)) {
    const earliest = own[0] as Placed;
    if (own.every(({ order }) => order < first)) settings.add(form);
    const isOutside = own.every(({ order }) => order < first || order > lastOfTraining);
    if (isOutside && !settings.has(form) && steps > 1 && isNew(earliest)) closing.add(form);
  }
  return { settings, closing };
}

/** Returns the function that gives a shape's ruler, if its lines count as the training lines around them do. */
function rulersBeside(main: Candidate): (lines: Placed[]) => Ruler | undefined {
  const bySpeaker = groupBy(main.lines, speakerOf);
  const fits = (all: Placed[], ruler: Ruler) => {
    const lines = ofLeadingSpeaker(all);
    const training = bySpeaker.get(speakerOf(lines[0] as Placed)) ?? ofLeadingSpeaker(main.lines);
    const positions = training.map((line) => positionOf(line, main.ruler) ?? Number.NaN);
    let next = 0;
    return lines.every((line) => {
      while ((training[next]?.order ?? Infinity) < line.order) next++;
      const position = positionOf(line, ruler) ?? Number.NaN;
      const ceiling = positions[next] ?? 2 * (positions[next - 1] ?? 0) + 1;
      return position >= (positions[next - 1] ?? -Infinity) && position <= ceiling;
    });
  };
  return (lines) => {
    const [first] = lines as [Placed];
    if (first.values.length === 0 || main.ruler.axis === "epoch and step") return undefined;
    const counters = Object.keys(first.counters).filter((name) => name !== "epoch" && name !== "count");
    const rulers = [main.ruler, ...counters.map((counter) => ({ ...main.ruler, counter }))];
    return rulers.find((ruler) => fits(lines, ruler));
  };
}
