import type { TestContext } from "vitest";
import { describeUnfired } from "../report/words/scenario.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";

export function unfiredRulesOf(session: object): string[] {
  return (Backend.of(session).cloud?.unfiredRules() ?? []).map(describeUnfired);
}

/** For a session's teardown. */
export async function annotateUnfiredRules(
  session: object,
  { task, annotate }: Pick<TestContext, "task" | "annotate">,
) {
  const { result } = task;
  const unfired = unfiredRulesOf(session);
  if (!result || result.state === "skip" || unfired.length === 0) return;
  // The default reporter shows the annotations of failed tests only.
  console.warn(`${task.name}: ${unfired.join("\n")}`);
  // vitest takes an annotation only from a running test, and tears fixtures down once it has its result.
  const { state } = result;
  result.state = "run";
  const annotations = unfired.map((message) => annotate(message, "warning"));
  result.state = state;
  await Promise.all(annotations);
}
