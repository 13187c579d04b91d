import { expect, test } from "vitest";
import { instantClock } from "../../fixtures/unit/instant-clock.ts";
import { FencedError, InputError, StorageError } from "../base/errors.ts";
import { retryAttempts } from "./retries.ts";

/** Attempt N throws the Nth cause, and succeeds if there is none. */
async function fit(causes: unknown[], maxFailures: number | "unlimited", signal = new AbortController().signal) {
  const clock = instantClock();
  const failed = [] as number[];
  const attempt = async (number: number) => (number <= causes.length ? Promise.reject(causes[number - 1]) : undefined);
  const ending = await retryAttempts(attempt, {
    maxFailures,
    clock,
    signal,
    onFailure: (number) => failed.push(number),
  });
  return { ...ending, failed, sleeps: clock.sleeps };
}

test("maxFailures allows that many failures of any kind, and no more", async () => {
  const causes = [new TypeError("a callback's"), undefined];
  expect(await fit(causes, 2)).toEqual({ attempts: 3, failed: [1, 2], sleeps: [] });
  expect(await fit(causes, 1)).toEqual({ attempts: 2, failure: { cause: undefined }, failed: [1, 2], sleeps: [] });
  expect(await fit(Array(50).fill("crash"), "unlimited")).toMatchObject({ attempts: 51 });
});

test.for([new FencedError("taken over"), new InputError("a mistake")])("%s is never retried", async (cause) => {
  expect(await fit([cause], "unlimited")).toMatchObject({ attempts: 1, failure: { cause } });
});

test("only a store that is down gets time to come back", async () => {
  expect((await fit([new StorageError("down"), new StorageError("down"), "crash"], 3)).sleeps).toEqual([250, 500]);
});

test("an abort outranks the failure that it caused", async () => {
  await expect(fit(["killed"], 5, AbortSignal.abort(new Error("stopped")))).rejects.toThrow("stopped");
});
