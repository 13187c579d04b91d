import { expect, test, vi } from "vitest";
import { instantClock } from "../../../fixtures/unit/instant-clock.ts";
import { isTransient, retryingTransient } from "./transient-errors.ts";

const failure = (name: string, $metadata?: object) => Object.assign(new Error(name), { name, $metadata });
const throttled = failure("ThrottlingException");

test("throttling, a server's fault and no answer are transient, and a refusal or a bug is not", () => {
  const names = ["ThrottlingException", "Throttling", "TooManyRequestsException", "SlowDown", "RequestLimitExceeded"];
  const transient = [
    ...names.map((name) => failure(name)),
    failure("Error", { httpStatusCode: 500 }),
    failure("Error", {}),
  ];
  expect(transient.filter((error) => !isTransient(error))).toEqual([]);
  expect([failure("Error", { httpStatusCode: 499 }), failure("Error")].filter(isTransient)).toEqual([]);
});

test("pauses double up to eight times the first, and the ninth error is thrown", async () => {
  const clock = instantClock();
  await expect(retryingTransient(() => Promise.reject(throttled), { clock, pollMs: 10 })).rejects.toBe(throttled);
  expect(clock.sleeps).toEqual([10, 20, 40, 80, 80, 80, 80, 80]);
});

test("with a signal it goes on until that aborts", async () => {
  const clock = instantClock();
  const stop = new AbortController();
  const call = async () => {
    if (clock.sleeps.length === 12) stop.abort(new Error("enough"));
    throw throttled;
  };
  await expect(retryingTransient(call, { clock, pollMs: 1, signal: stop.signal })).rejects.toThrow("enough");
});

test("an answer or a refusal ends it at once", async () => {
  const polling = { clock: instantClock(), pollMs: 1 };
  const call = vi
    .fn()
    .mockRejectedValueOnce(throttled)
    .mockResolvedValueOnce("answer")
    .mockRejectedValue(failure("AccessDenied"));
  expect(await retryingTransient(call, polling)).toBe("answer");
  await expect(retryingTransient(call, polling)).rejects.toThrow("AccessDenied");
  expect(call).toHaveBeenCalledTimes(3);
});
