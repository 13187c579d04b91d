import { groupBy } from "../../base/group-by.ts";
import { positionOf } from "./axis.ts";
import { isFrom, readingsFor, type SourceDialect, speakerOf } from "./dialect.ts";
import { BARS, formOf, namesOf, shapeOf } from "./reading.ts";
import type { Placed } from "./readings.ts";

/** One named value of one kind of line, from one rank. */
export interface Series {
  source: string;
  shape: string;
  name: string;
  /** The label of its lines, unless they are the training lines. */
  label?: string;
  rank?: number;
  host: string;
}

/** A series' key to its values: several where ranks print without saying who they are, or a line is printed often. */
export type Values = Map<string, number[]>;

export interface Point {
  position: number;
  /** When it was first told of. */
  at: number;
  values: Values;
}

/** What one source says of one attempt. */
export interface Curve {
  /** In order of position. */
  points: Point[];
  /** What is said only once training has ended. */
  closing: Values;
  series: Map<string, Series>;
  /** Whether it begins with rows that may only have been copied from an earlier attempt. Those are left out. */
  hasCarriedRows: boolean;
}

export function readCurve(all: Placed[], dialect: SourceDialect): Curve {
  const readings = readingsFor(dialect.source, all);
  const builder = new CurveBuilder(dialect, renamedShapes(readings, dialect));
  for (const reading of readings) if (!reading.carried) builder.add(reading);
  return {
    points: [...builder.points.values()].sort((a, b) => a.position - b.position),
    closing: builder.closing,
    series: builder.series,
    hasCarriedRows: readings.some(({ carried }) => carried),
  };
}

/**
 * Training lines may begin with other words in another run, such as its name. They are known by their counters and
 * names, and told from a notice such as "Resumed at step=40 loss=0.3" by standing in for all the usual ones.
 */
function renamedShapes(readings: Placed[], { shapes, main }: SourceDialect): Map<string, string> {
  const renamed = new Map<string, string>();
  const byShape = groupBy(readings, shapeOf);
  if (byShape.has(main)) return renamed;
  const countersOf = (shape: string) => shape.slice(shape.lastIndexOf("|"));
  for (const [shape, lines] of byShape) {
    const isLikeMain =
      countersOf(shape) === countersOf(main) && shapes.get(main)?.names.has(namesOf(lines[0] as Placed));
    if (!shapes.has(shape) && isLikeMain && lines.length > 1) renamed.set(shape, main);
  }
  return renamed;
}

/** Makes a curve of readings as they arrive. */
export class CurveBuilder {
  readonly points = new Map<number, Point>();
  readonly closing: Values = new Map();
  readonly series = new Map<string, Series>();
  /** By host, and by host and rank: the step that a line with no counter belongs to. */
  readonly #current = new Map<string, Point>();
  readonly #headings = new Map<string, number | undefined>();
  readonly #lineCounts = new Map<string, number>();
  readonly #lastFrames = new Map<string, { point: Point; names: number }>();

  constructor(
    private readonly dialect: SourceDialect,
    private readonly renamed = new Map<string, string>(),
  ) {}

  add(reading: Placed): void {
    const { dialect } = this;
    const shape = this.renamed.get(shapeOf(reading)) ?? shapeOf(reading);
    if (shape === dialect.heading) this.#headings.set(reading.host, reading.counters.epoch);
    if (!isFrom(dialect.source, reading) || !dialect.shapes.has(shape)) return;
    if (dialect.settings.has(formOf(reading))) return;
    if (dialect.closing.has(formOf(reading))) {
      this.#addValues(this.closing, reading, shape, false);
      return;
    }
    const position = this.#positionOf(reading, shape);
    const point = position === undefined ? this.#latestPoint(reading) : this.#pointAt(position, reading);
    if (point) this.#addValues(point.values, reading, shape, this.#redraws(reading, point));
  }

  #positionOf(reading: Placed, shape: string): number | undefined {
    const { ruler, names } = this.dialect.shapes.get(shape) ?? {};
    if (!ruler || !names) return undefined;
    // A line that shares no name with those of its shape, such as "step=40 restored=1", is no step.
    const known = [...names].flatMap((each) => each.split(","));
    const sharesName = reading.values.some(([name]) => known.includes(name));
    if (reading.format !== "reports" && !sharesName && !names.has(namesOf(reading))) return undefined;
    if (ruler.axis !== "line") return positionOf(reading, ruler, this.#headings.get(reading.host));
    if (namesOf(reading) !== this.dialect.mainNames) return undefined;
    const count = (this.#lineCounts.get(speakerOf(reading)) ?? 0) + 1;
    this.#lineCounts.set(speakerOf(reading), count);
    return count;
  }

  #latestPoint(reading: Placed): Point | undefined {
    return this.#current.get(speakerOf(reading)) ?? this.#current.get(reading.host);
  }

  #pointAt(position: number, reading: Placed): Point {
    const point = this.points.get(position) ?? { position, at: reading.at, values: new Map() };
    this.points.set(position, point);
    this.#current.set(reading.host, point);
    this.#current.set(speakerOf(reading), point);
    return point;
  }

  /** A bar's last frame for a step is the true one. A finished bar is drawn again only to add values to it. */
  #redraws(reading: Placed, point: Point): boolean {
    if (!reading.isFrame) return false;
    const last = this.#lastFrames.get(speakerOf(reading));
    this.#lastFrames.set(speakerOf(reading), { point, names: reading.values.length });
    return reading.source === BARS || (last?.point === point && last.names < reading.values.length);
  }

  #addValues(into: Values, reading: Placed, shape: string, replaces: boolean): void {
    const { rank, host } = reading;
    const { source } = this.dialect;
    const { ruler, gauges = [] } = this.dialect.shapes.get(shape) ?? {};
    const label = shape === this.dialect.main ? undefined : reading.label;
    const gauged = Object.entries(reading.counters).filter(([name]) => gauges.includes(name));
    for (const [name, value] of [...gauged, ...reading.values]) {
      if (value === null || name === ruler?.counter) continue;
      const key = JSON.stringify([source, shape, name, host, rank]);
      if (!this.series.has(key)) this.series.set(key, { source, shape, name, label, rank, host });
      const earlier = replaces ? undefined : into.get(key);
      if (earlier) earlier.push(value);
      else into.set(key, [value]);
    }
  }
}
