export interface FailureBudget<Fallback> {
  /** What a failed call returns. */
  fallback?: Fallback;
  /** Makes a new fallback for each failed call. */
  makeFallback?: () => Fallback;
  /** No call throws before this many were made. 10 by default. */
  minCalls?: number;
  /** A failing call throws once more than this share of the calls has failed. 0.2 by default. */
  maxFailureRate?: number;
  log?: (message: string, error: unknown) => void;
}

export class FailureBudgetError extends Error {
  override name = "FailureBudgetError";

  constructor(
    what: string,
    readonly failures: number,
    readonly calls: number,
    cause: unknown,
  ) {
    super(`${what} failed ${failures} of ${calls} calls, which is over its failure budget`, { cause });
  }
}

type OrFallback<Result, Fallback> =
  Result extends PromiseLike<infer Value> ? Promise<Value | Fallback> : Result | Fallback;

/**
 * Lets flaky side work, such as evaluation or logging, fail now and then without ending the training.
 * @example const evaluate = withFailureBudget(runEvaluation, { fallback: {} });
 */
export function withFailureBudget<Args extends unknown[], Result, Fallback = undefined>(
  work: (...args: Args) => Result,
  budget: FailureBudget<Fallback> = {},
): (...args: Args) => OrFallback<Result, Fallback> {
  const { minCalls = 10, maxFailureRate = 0.2, log = console.warn } = budget;
  if (!(maxFailureRate >= 0 && maxFailureRate <= 1 && minCalls >= 0)) {
    throw new RangeError("maxFailureRate is a share from 0 to 1, and minCalls cannot be negative.");
  }
  const what = work.name || "A function";
  let calls = 0;
  let failures = 0;
  // Calls count when they end, so a burst of concurrent ones cannot dilute the rate.
  const succeeded = (value: unknown) => {
    calls++;
    return value;
  };
  const failed = (error: unknown, args: unknown[]) => {
    if (isCancellation(error, args)) throw error;
    calls++;
    failures++;
    if (calls >= minCalls && failures / calls > maxFailureRate)
      throw new FailureBudgetError(what, failures, calls, error);
    log(`${what} failed (${failures} of ${calls} calls), and training goes on`, error);
    return budget.makeFallback ? budget.makeFallback() : budget.fallback;
  };

  return function (this: unknown, ...args) {
    let result: unknown;
    try {
      result = work.apply(this, args);
    } catch (error) {
      return failed(error, args);
    }
    const isPromise = typeof (result as PromiseLike<unknown> | undefined)?.then === "function";
    return isPromise ? Promise.resolve(result).then(succeeded, (error) => failed(error, args)) : succeeded(result);
  } as (...args: Args) => OrFallback<Result, Fallback>;
}

/** A signal can abort with any reason, so the call's own signals are asked too. */
function isCancellation(error: unknown, args: unknown[]): boolean {
  const signals = args.flatMap((arg) => [arg, (arg as { signal?: unknown } | undefined)?.signal]);
  return (
    (error as Error | undefined)?.name === "AbortError" ||
    signals.some((signal) => signal instanceof AbortSignal && signal.aborted)
  );
}
