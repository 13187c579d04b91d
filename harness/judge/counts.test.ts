import { expect, test } from "vitest";
import { historyOf, stepsOf } from "../../fixtures/unit/histories.ts";
import { checkAttempts, checkIterations, checkRetention } from "./counts.ts";
import { fail, pass } from "./verdict.ts";

const printed = historyOf(...stepsOf(1, 1, 2, 3), ...stepsOf(2, 3, 5, 5, 4));

test("a program's iterations are the distinct steps of its last attempt, and the furthest of them", () => {
  expect(checkIterations(printed, { total: 5, sinceRestore: 3 })).toEqual(
    pass("The iterations are total 5, sinceRestore 3."),
  );
  expect(checkIterations(printed, { total: 5, sinceRestore: 4 })).toEqual(
    fail("Expected total 5, sinceRestore 4, but the iterations are total 5, sinceRestore 3.", "wrong-steps"),
  );
  expect(checkIterations(printed, { total: 5 })).toEqual(pass("The iterations are total 5."));
});

test("a last attempt that ran nothing leaves the total where it was", () => {
  const idle = historyOf(...stepsOf(1, 1, 2, 3), { type: "attempt-started", attempt: 2, hosts: [], restoredFiles: 1 });
  expect(checkIterations(idle, { total: 3, sinceRestore: 0 }).outcome).toBe("pass");
});

test("a trainer's last report outranks what it printed", () => {
  const reports = [7, 8, 9].map(
    (iteration) => ({ type: "iteration", attempt: 2, iteration, sinceRestore: iteration - 6 }) as const,
  );
  expect(checkIterations(historyOf(...reports, ...stepsOf(2, 100)), { total: 9, sinceRestore: 3 }).outcome).toBe(
    "pass",
  );
});

test("attempts are counted exactly", () => {
  expect([1, 2, 3].map((expected) => checkAttempts(printed, expected))).toEqual([
    fail("Expected 1 attempts, but there were 2."),
    pass("Attempts: 2."),
    fail("Expected 3 attempts, but there were 2."),
  ]);
});

test("an empty history passes nothing, and an empty expectation is refused", () => {
  const empty = historyOf({ type: "status", status: "Starting" });
  expect([checkIterations(empty, { total: 0 }), checkAttempts(empty, 0), checkRetention(empty, 0)]).toEqual(
    ["No iteration", "No attempt", "not listed"].map((text) => ({
      outcome: "inconclusive",
      message: expect.stringContaining(text),
    })),
  );
  expect(() => checkIterations(printed, {})).toThrow("Say what to expect");
});

test("retention goes by the last listing, and by each name's first number", () => {
  const listings = [["ckpt-1"], ["ckpt-2"], ["ckpt-10.r0", "ckpt-10.r1", "ckpt-9", "latest"]];
  const history = historyOf(...listings.map((names) => ({ type: "checkpoints-found", names }) as const));
  const holds = "the store holds ckpt-10.r0, ckpt-10.r1, ckpt-9, latest.";
  expect([2, [10, 9], [9, 10], 3, [9, 11]].map((expected) => checkRetention(history, expected))).toEqual([
    ...Array(3).fill(pass(`As expected, ${holds}`)),
    fail(`Expected 3 checkpoints, but ${holds}`),
    fail(`Expected the checkpoints of 9, 11, but ${holds}`),
  ]);
  expect(checkRetention(historyOf({ type: "checkpoints-found", names: [] }), 1).message).toContain("holds nothing");
});
