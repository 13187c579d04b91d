// Version 1 kept the reference's values and not its history. They are turned into rows, and so are the restart's.
import type { EventBody, History } from "../../history/events.ts";
import { type Axis, epochOf, stepOf } from "../../history/reader/axis.ts";
import { learnDialect } from "../../history/reader/dialect.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { traceOf } from "../../history/trace.ts";
import type { Case } from "../../judge/case.ts";
import { FOLDER_PLACEHOLDER } from "../../model/placeholders.ts";
import { comparisonOf } from "../options.ts";
import { ON_HOST } from "../run/live-history.ts";
import type { ReplayVersion1 } from "./replay-file.ts";

const OLD_STEPS_IN_EPOCH = 1e7;

interface Row {
  counters: Record<string, number>;
  name: string;
  values: number[];
}

export function caseOfVersion1(file: ReplayVersion1, restart: History): Case {
  const { points, metrics, artifacts, hasFixedSteps } = file.reference;
  const { axis } = file.reference.dialect;
  const got = rowsOf(restart, axis);
  const printed = new Set(got.map(({ name }) => name));
  // That release read some lines in another way, so a name that is no longer read is not missing.
  const shared = metrics.filter((name) => got.length === 0 || printed.has(name));
  const wanted = points.flatMap(({ position, values }) => {
    const [epoch, step] = [Math.floor(position / OLD_STEPS_IN_EPOCH), position % OLD_STEPS_IN_EPOCH];
    const counters = countersOf(axis, epoch, step, position);
    return Object.entries(values).map(([name, own]) => ({ counters, name, values: own }));
  });
  const artifactEvents = Object.entries(artifacts).map(([path, digest]): EventBody => {
    return { type: "artifact", attempt: 1, path, digest, written: true, inState: path.startsWith(FOLDER_PLACEHOLDER) };
  });
  const undisturbed = historyOf(wanted, shared, artifactEvents);
  const dialect = learnDialect(readingsOf(undisturbed));
  const reference = traceOf(undisturbed, dialect);
  const run = { ...traceOf(restart, []), curves: traceOf(historyOf(got, shared, []), dialect).curves };
  const floor = file.floor === undefined ? undefined : ({ step: file.floor, by: "stored-finding" } as const);
  const kill = { reached: -1, at: Infinity, mayBeOver: file.isFinished, floor };
  const restarts = [{ kill, runs: [{ ...run, wasKilled: !hasFixedSteps && run.code === 0 }] }];
  return { dialect, reference, second: reference, restarts, comparison: comparisonOf(file.options) };
}

function countersOf(axis: Axis, epoch: number, step: number, position: number): Row["counters"] {
  if (axis === "epoch and step") return { epoch, step };
  return axis === "epoch" ? { epoch: position } : { step: position };
}

function rowsOf(history: History, axis: Axis): Row[] {
  const dialect = learnDialect(readingsOf(history));
  const [curve] = traceOf(history, dialect).curves;
  // A restart that stays within one epoch shows no sign of counting its steps by the epoch.
  const onlyEpoch = readingsOf(history).findLast(({ counters }) => "epoch" in counters)?.counters.epoch ?? 0;
  return (curve?.points ?? []).flatMap(({ position, values }) => {
    const epoch = dialect[0]?.axis === "epoch and step" ? epochOf(position) : onlyEpoch;
    return [...values].map(([key, own]) => {
      const { name = "", rank } = curve?.series.get(key) ?? {};
      const counters = countersOf(axis, epoch, stepOf(position), position);
      return { counters, name: rank === undefined ? name : `${name} on rank ${rank}`, values: own };
    });
  });
}

function historyOf(rows: Row[], names: string[], others: EventBody[]): History {
  const row = { type: "metric-row", ...ON_HOST, file: "steps", format: "CSV" } as const;
  const events = rows.flatMap(({ counters, name, values }) => {
    // A step with nothing to compare still counts.
    const named = names.includes(name) ? values.map((value) => ({ [name]: value })) : [{ step_seen: 1 }];
    return named.map((own): EventBody => ({ ...row, values: { ...counters, ...own } }));
  });
  return { path: "", events: [...events, ...others].map((event, at) => ({ ...event, at })) };
}
