import type { Fault } from "../model/faults.ts";

export type Metrics = Record<string, number>;

/** Attempts count from 1. Each restart begins a new one. */
interface OnHost {
  attempt: number;
  host: string;
}

export type EventBody =
  | { type: "run-started"; name: string; faults: Fault[] }
  | { type: "status"; status: string; message?: string }
  | { type: "attempt-started"; attempt: number; hosts: string[]; restoredFiles: number }
  | ({ type: "output"; line: string } & OnHost)
  | ({ type: "step"; step: number; metrics: Metrics } & OnHost)
  | ({ type: "file-synced"; path: string; change: "uploaded" | "deleted" } & OnHost)
  | ({ type: "host-exited"; code: number } & OnHost)
  | { type: "iteration"; attempt: number; iteration: number; sinceRestore: number }
  | { type: "checkpoint"; attempt: number; iteration: number; change: "committed" | "deleted" }
  | { type: "attempt-failed"; attempt: number; error: string }
  /** What the store really holds at the end: the names directly under the checkpoint folder. */
  | { type: "checkpoints-found"; names: string[] }
  | { type: "fault-fired"; attempt?: number; fault: Fault; step?: number }
  | { type: "run-ended"; status: "Completed" | "Failed" | "Stopped"; reason?: string };

/** `at` is in epoch milliseconds. */
export type HistoryEvent = EventBody & { at: number };

/** Everything that happened in one run, in order of time, and the file that holds it. */
export interface History {
  path: string;
  events: HistoryEvent[];
}

export type EventOf<Type extends HistoryEvent["type"]> = Extract<HistoryEvent, { type: Type }>;

export function eventsOf<Type extends HistoryEvent["type"]>(history: History, type: Type): EventOf<Type>[] {
  return history.events.filter((event): event is EventOf<Type> => event.type === type);
}
