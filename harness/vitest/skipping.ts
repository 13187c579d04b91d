import type { TestContext } from "vitest";
import { FaultUnavailableError } from "../base/errors.ts";
import { UnavailableError } from "../sagemaker/launcher/unavailable.ts";

/** Skips the test when scarce instances cannot be had, or AWS cannot be asked for a fault. */
export async function skipIfUnavailable<T>(
  work: Promise<T>,
  test: Pick<TestContext, "task" | "annotate" | "skip">,
): Promise<T> {
  try {
    return await work;
  } catch (error) {
    const reason =
      error instanceof FaultUnavailableError ? error.message : error instanceof UnavailableError && error.skipReason;
    if (!reason) throw error;
    // A skip's own note reaches neither JUnit nor the default reporter.
    console.warn(`SKIPPED ${test.task.name}: ${reason}`);
    await test.annotate(reason, "skipped");
    return test.skip(reason);
  }
}
