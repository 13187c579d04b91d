// What the uploads of a job's checkpoint folder say of its saves. Which files a restart reads cannot be seen there, so
// every kind of file that it keeps writing is taken to be part of a save.
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { eventsOf, type History } from "../../history/events.ts";
import type { Point } from "../../history/reader/curve.ts";

const uploadsIn = (history: History) => eventsOf(history, "file-synced").filter(({ change }) => change === "uploaded");

const byKind = <Upload extends { path: string }>(uploads: Upload[]) => groupBy(uploads, ({ path }) => patternOf(path));

/** The step of an attempt by which it had finished a save, if that can be told. Its newest may be torn. */
export function surelySavedBy(history: History, attempt: number, points: Point[]): Point | undefined {
  const stepBefore = (time = 0) => points.findLastIndex(({ at }) => at <= time);
  const kinds = byKind(uploadsIn(history).filter((upload) => upload.attempt === attempt));
  const stepsByKind = [...kinds.values()]
    .map((uploads) => [...new Set(uploads.map(({ writtenAt }) => stepBefore(writtenAt)))].sort((a, b) => a - b))
    .filter((steps) => steps.some((step) => step >= 0));
  return points[Math.min(...stepsByKind.map((steps) => steps.at(-2) ?? -1))];
}

/** Whether the program was seen to save, but only from this attempt on. */
export function savesOnlyFrom(history: History, attempt: number): boolean {
  const uploads = uploadsIn(history);
  const before = byKind(uploads.filter((upload) => upload.attempt < attempt));
  const newKinds = [...byKind(uploads)].filter(([kind]) => !before.has(kind));
  const wasRestored = eventsOf(history, "attempt-started").some(
    (start) => start.attempt === attempt && start.restoredFiles > 0,
  );
  return newKinds.some(([, own]) => !wasRestored || own.length > 1);
}
