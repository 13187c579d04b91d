import { attemptsOf, type History, type HistoryEvent } from "./events.ts";

/** Jobs that each went on from the checkpoints of the one before, as the attempts of one run. The last one's file names it. */
export function joinHistories(histories: History[]): History {
  let attemptsBefore = 0;
  const events = histories.flatMap((history, index) => {
    const before = attemptsBefore;
    attemptsBefore += attemptsOf(history);
    return history.events.flatMap((event): HistoryEvent[] => {
      if (event.type === "run-ended" && index < histories.length - 1) return [];
      return "attempt" in event && event.attempt ? [{ ...event, attempt: before + event.attempt }] : [event];
    });
  });
  return { path: histories.at(-1)?.path ?? "", events };
}
