import { execa } from "execa";
import { expect, vi } from "vitest";
import { test } from "../vitest/fixtures.ts";
import { FailureBudgetError, withFailureBudget } from "./failure-budget.ts";

const cause = new Error("flaky");
const work = (fails: boolean) => {
  if (fails) throw cause;
  return "ok";
};
const log = () => {};

test("two failures in ten pass, and the third throws with the counts", () => {
  const logged = vi.fn();
  const guarded = withFailureBudget(work, { fallback: "none", log: logged });
  const results = [...Array(8).fill(false), true, true].map((fails) => guarded(fails));

  expect(results.slice(7)).toEqual(["ok", "none", "none"]);
  expect(logged).toHaveBeenCalledTimes(2);
  expect(() => guarded(true)).toThrow(expect.objectContaining({ failures: 3, calls: 11, cause }));
  expect(guarded(false)).toBe("ok");
  expect(withFailureBudget(work, { log })(true)).toBeUndefined();
});

test("async work gets fresh fallbacks until enough calls were made", async () => {
  const guarded = withFailureBudget(async () => work(true), { makeFallback: () => [], minCalls: 3, log });
  expect(await guarded()).not.toBe(await guarded());
  await expect(guarded()).rejects.toThrow(FailureBudgetError);
});

test("a cancellation is never swallowed", async () => {
  const guarded = withFailureBudget(async ({ signal }: { signal: AbortSignal }) => signal.throwIfAborted(), { log });
  await expect(guarded({ signal: AbortSignal.abort("stop") })).rejects.toBe("stop");
  expect(withFailureBudget(() => AbortSignal.abort().throwIfAborted())).toThrow("aborted");
});

const IN_PYTHON = `
import asyncio, json, spotcheck
def outcome(call):
    try: return call()
    except BaseException as error: return [type(error).__name__, getattr(error, "calls", None), type(error.__cause__).__name__]
def throw(error): raise error
divide, other = (spotcheck.failure_budget(lambda n: 1 // n, default="none") for _ in range(2))
@spotcheck.failure_budget(default_factory=list, min_calls=2)
async def fail(error): raise error
print(json.dumps([
    [outcome(lambda: divide(n)) for n in [1] * 8 + [0] * 3][7:],
    other(0),
    [outcome(lambda: asyncio.run(fail(error))) for error in (asyncio.CancelledError(), KeyError(), KeyError())],
    outcome(lambda: spotcheck.failure_budget(throw)(KeyboardInterrupt())),
]))`;

test("the Python twin keeps the same rules", async ({ machine }) => {
  const { stdout, stderr } = await execa(machine.python, ["-B", "-c", IN_PYTHON], { cwd: import.meta.dirname });
  expect(JSON.parse(stdout)).toEqual([
    [1, "none", "none", ["FailureBudgetError", 11, "ZeroDivisionError"]],
    "none",
    [["CancelledError", null, "NoneType"], [], ["FailureBudgetError", 2, "KeyError"]],
    ["KeyboardInterrupt", null, "NoneType"],
  ]);
  expect(stderr).toContain("failed (2 of 10 calls)");
});
