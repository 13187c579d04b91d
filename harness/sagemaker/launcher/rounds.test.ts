import { expect, test } from "vitest";
import { instantClock } from "../../../fixtures/unit/instant-clock.ts";
import { inFirstAvailableRegion } from "./rounds.ts";
import { NoCapacityError, QuotaExceededError } from "./unavailable.ts";

/** Each try takes the next of these errors, and succeeds when none is left. */
async function launch(errors: Error[], forSeconds = 600) {
  const clock = instantClock();
  const told = [] as string[];
  const rounds = {
    regions: ["east", "west"],
    forSeconds,
    pauseSeconds: 60,
    clock,
    signal: new AbortController().signal,
  };
  const tryIn = async (region: string) => (errors.length > 0 ? Promise.reject(errors.shift()) : region);
  const ending = await inFirstAvailableRegion(tryIn, { ...rounds, onUnavailable: (line) => told.push(line) }).catch(
    (error) => error,
  );
  return { ending, told, sleeps: clock.sleeps };
}

const full = (count: number) => Array(count).fill(new NoCapacityError("full"));

test("it pauses between rounds, and not between regions", async () => {
  expect(await launch(full(1))).toEqual({ ending: "west", told: ["round 1, east: NoCapacityError: full"], sleeps: [] });
  expect(await launch(full(4))).toMatchObject({ ending: "east", sleeps: [60_000, 60_000] });
});

test("a round may begin at the deadline, and not after it", async () => {
  expect((await launch(full(99), 120)).told).toHaveLength(6);
  expect((await launch(full(99), 119)).told).toHaveLength(4);
});

test("it ends with the last try's type, and lists every try", async () => {
  const { ending } = await launch(
    [...full(1), Object.assign(new Error("limit 0"), { name: "ResourceLimitExceeded" })],
    0,
  );
  expect(ending).toBeInstanceOf(QuotaExceededError);
  expect(ending.cause.message).toBe("limit 0");
  expect(ending.message.split("\n")).toEqual([
    "No region could run the job:",
    "  round 1, east: NoCapacityError: full",
    "  round 1, west: QuotaExceededError: limit 0",
  ]);
});

test("any other failure is thrown at once, as it is", async () => {
  const bug = new Error("CapacityError, says the script");
  expect(await launch([bug])).toEqual({ ending: bug, told: [], sleeps: [] });
});
