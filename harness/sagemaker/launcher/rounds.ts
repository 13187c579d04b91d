import type { Clock } from "../../base/clock.ts";
import { retrying } from "../../base/retry.ts";
import { classified, UnavailableError } from "./unavailable.ts";

export interface Rounds {
  regions: string[];
  /** No round begins later than this after the first. */
  forSeconds: number;
  pauseSeconds: number;
  clock: Clock;
  signal: AbortSignal;
  /** Told of each try that found its region unavailable. */
  onUnavailable(line: string): void;
}

/** Goes round the regions until one will run the job. If none does, throws the last try's type, listing every try. */
export async function inFirstAvailableRegion<T>(tryIn: (region: string) => Promise<T>, rounds: Rounds): Promise<T> {
  const { regions, clock, signal } = rounds;
  const deadline = clock.now() + rounds.forSeconds * 1000;
  const pauseMs = rounds.pauseSeconds * 1000;
  const tries: string[] = [];

  async function goRound(round: number): Promise<T> {
    let last: unknown;
    for (const region of regions) {
      try {
        return await tryIn(region);
      } catch (thrown) {
        last = classified(thrown);
        if (!(last instanceof UnavailableError)) throw thrown;
        const line = `round ${round}, ${region}: ${last.name}: ${last.message}`;
        tries.push(`\n  ${line}`);
        rounds.onUnavailable(line);
      }
    }
    throw last;
  }

  const when = (error: unknown) => error instanceof UnavailableError && clock.now() + pauseMs <= deadline;
  return retrying(goRound, { retries: Infinity, when, pauseMs: () => pauseMs, clock, signal }).catch((error) => {
    if (!(error instanceof UnavailableError)) throw error;
    const SameType = error.constructor as typeof UnavailableError;
    throw new SameType(`No region could run the job:${tries.join("")}`, { cause: error });
  });
}
