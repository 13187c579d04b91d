import { groupBy } from "../base/group-by.ts";
import { mask } from "../base/secrets.ts";
import { asText, formatBytes, listed } from "../base/wording.ts";
import type { Inside } from "../history/inside.ts";
import { UPDATES } from "../history/reader/reading.ts";
import { pointsOf } from "../history/trace.ts";
import { samplesOf } from "../judge/series/samples.ts";
import type { Trait } from "../judge/series/traits.ts";
import { PARTS } from "../model/parts.ts";
import type { Preview } from "../sweep/preview.ts";
import { describePlace, describeSeries } from "./words/places.ts";
import { counted, describeDoubt, describeSteps } from "./words/verdicts.ts";

const MOST_ROWS = 30;

/** What one run showed: its steps, its values, its live state and its saves. */
export function previewText({ dialect, trace, traits, saves, written, crashPoints, secrets }: Preview): string {
  const steps = pointsOf(trace).length;
  const samples = samplesOf(trace);
  const rowOf = ([key, trait]: [string, Trait]) => {
    const values = (samples.get(key) ?? []).map(({ value }) => value);
    const course = values.length > 1 ? `${values[0]} to ${values.at(-1)}` : `${values[0]}`;
    return [describeSeries(trait.series), counted(values.length, "value"), course, remarkOn(trait)];
  };
  // The updates are shown with the live state.
  const printed = [...traits].filter(([, { series }]) => series.source !== UPDATES);
  const byUse = groupBy(printed, ([, { leftOut }]) => Boolean(leftOut));
  const leftOut = (byUse.get(true) ?? []).map(([, { series }]) => describeSeries(series));
  const saveRows = saves.map(({ after, files }) => [
    after ? `after ${describePlace(after)}` : "before the first step",
    formatBytes(files.reduce((sum, { size }) => sum + size, 0)),
    listed(
      files.map(({ path }) => path),
      3,
    ),
  ]);
  const advice = [
    steps < 2 && trace.inside.updates.size === 0 && describeDoubt({ lacks: steps ? "a second step" : "steps" }),
    saves.length === 0 && describeDoubt({ lacks: "a checkpoint", written }),
  ];
  return [
    `Steps: ${steps > 0 ? `${steps}, ${describeSteps(dialect, trace)}` : "none"}`,
    "Values:",
    ...tableOf((byUse.get(false) ?? []).map(rowOf)),
    ...(leftOut.length > 0
      ? [`Left out, as clocks, closing summaries or by --ignore: ${listed([...new Set(leftOut)], 12)}`]
      : []),
    ...(trace.artifacts.size > 0 ? [`Artifacts: ${listed([...trace.artifacts.keys()])}`] : []),
    ...describeLiveState(trace.inside),
    `Saves, with ${counted(crashPoints, "crash point")}:`,
    ...tableOf(saveRows),
    ...describeSavedKeys(trace.inside),
    "A sweep also slows a restart, and leaves out any value that then moves as a clock does.",
    ...advice.filter((line) => typeof line === "string"),
  ]
    .map((line) => asText(mask(line, secrets)))
    .join("\n");
}

function describeLiveState({ updates, probeFailure }: Inside): string[] {
  if (probeFailure) return [`Live state: not followed, because the probe failed: ${probeFailure}`];
  const [own] = updates.values();
  if (!own) return ["Live state: none. The probe follows programs that step a PyTorch optimizer or train with JAX."];
  const values = own.flatMap((update) => update.values);
  const rows = PARTS.flatMap((part) => {
    const names = [...new Set(values.filter((value) => value.part === part).map(({ name }) => name))];
    if (part === "data" && own.some(({ batches }) => batches.length > 0)) names.push("the batches");
    return names.length > 0 ? [[part, listed(names, 6)]] : [];
  });
  const ranks = updates.size > 1 ? ` in each of ${updates.size} ranks` : "";
  return [`Live state, at ${counted(own.length, "update")}${ranks}:`, ...tableOf(rows)];
}

function describeSavedKeys({ saves, unreadable }: Inside): string[] {
  const rows = [...saves].map(([path, values]) => {
    const keys = [...new Set(values.map(({ name }) => name.split(".")[0] ?? ""))].filter(Boolean);
    const failure = unreadable.find((each) => each.path === path)?.reason;
    return [path, failure ? `cannot be read: ${failure}` : listed(keys, 6) || "no keys"];
  });
  return rows.length > 0 ? ["Keys of the last saves:", ...tableOf(rows)] : [];
}

const remarkOn = ({ isLearned }: Trait) => (isLearned ? "" : "compared, but earns no pass alone");

function tableOf(rows: string[][]): string[] {
  const shown = rows.slice(0, MOST_ROWS);
  const widthOf = (column: number) => Math.max(...shown.map((row) => row[column]?.length ?? 0));
  const lines = shown.map((row) => `  ${row.map((cell, column) => cell.padEnd(widthOf(column))).join("  ")}`.trimEnd());
  if (rows.length > MOST_ROWS) lines.push(`  and ${rows.length - MOST_ROWS} more`);
  return rows.length > 0 ? lines : ["  none"];
}
