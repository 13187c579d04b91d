import { setMaxListeners } from "node:events";
import { after, systemClock } from "../base/clock.ts";
import { SpotcheckError } from "../base/errors.ts";

/** Ends every run that is going when `--max-seconds` is over, and refuses the later ones. Each stage keeps what it has. */
export class OutOfTime extends SpotcheckError {
  constructor() {
    super("--max-seconds ran out");
  }
}

/** For `.catch`. */
export function undefinedIfOutOfTime(error: unknown): undefined {
  if (!(error instanceof OutOfTime)) throw error;
}

/** In epoch milliseconds, for a command that begins now. */
export const deadlineOf = ({ maxSeconds = Infinity }: { maxSeconds?: number }): number =>
  Date.now() + maxSeconds * 1000;

export function timeLimit(deadline: number): { timeUp: AbortSignal; cancel(): void } {
  const limit = new AbortController();
  // Each process that is running listens.
  setMaxListeners(0, limit.signal);
  const end = () => limit.abort(new OutOfTime());
  return { timeUp: limit.signal, cancel: after(systemClock, Math.max(0, deadline - Date.now()), end) };
}
