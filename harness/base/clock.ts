import { setTimeout } from "node:timers/promises";

/** Every long wait runs on one of these, so a test can pass twenty minutes in a millisecond. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Rejects with the signal's reason when it aborts. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
}

// A longer Node timer fires at once, and a job's runtime limit can be 28 days.
const LONGEST_TIMER = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  async sleep(milliseconds, signal) {
    let left = milliseconds;
    do {
      await setTimeout(Math.min(left, LONGEST_TIMER), undefined, { signal }).catch(() => signal?.throwIfAborted());
      left -= LONGEST_TIMER;
    } while (left > 0);
  },
};

/** A clock on which time passes this many times faster, from now on. */
export function fastClock(speed: number): Clock {
  const start = Date.now();
  return {
    now: () => start + (Date.now() - start) * speed,
    sleep: (milliseconds, signal) => systemClock.sleep(milliseconds / speed, signal),
  };
}

/** Calls `action` after a while, unless the returned function is called first. */
export function after(clock: Clock, milliseconds: number, action: () => void): () => void {
  const cancelled = new AbortController();
  clock.sleep(milliseconds, cancelled.signal).then(action, () => {});
  return () => cancelled.abort();
}

/** Waits for `work`, but no longer than this. Says whether it settled in time. */
export async function within(clock: Clock, milliseconds: number, work: Promise<unknown>): Promise<boolean> {
  let cancel = () => {};
  const late = new Promise<boolean>((resolve) => {
    cancel = after(clock, milliseconds, () => resolve(false));
  });
  return Promise.race([work.then(() => true), late]).finally(cancel);
}

/** Sleeps on the system's clock, and says whether it was left to. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<boolean> {
  return systemClock.sleep(milliseconds, signal).then(
    () => true,
    () => false,
  );
}

/** Asks again and again until the answer is yes, and says whether that came in time. */
export async function until(
  isDone: () => boolean | Promise<boolean>,
  { everyMs, limitMs }: { everyMs: number; limitMs: number },
): Promise<boolean> {
  for (const deadline = Date.now() + limitMs; !(await isDone()); await pause(everyMs)) {
    if (Date.now() > deadline) return false;
  }
  return true;
}
