import { expect, test } from "vitest";
import { historyOf } from "../../../fixtures/unit/histories.ts";
import { updatesFrom } from "../../../fixtures/unit/updates.ts";
import { traceOf } from "../../history/trace.ts";
import { withoutOlderProbe } from "./version-2.ts";

test("an older probe's fingerprints are kept only where an allowance needs them", () => {
  const ranksIn = (layout: string | undefined, allow: "random"[] = []) => {
    const updates = updatesFrom(0).map((update) => ({
      ...update,
      values: update.values.map((value) => ({ ...value, layout })),
    }));
    return withoutOlderProbe(traceOf(historyOf(...updates), []), { allow }).inside.updates.size;
  };
  expect([ranksIn("a"), ranksIn(undefined), ranksIn(undefined, ["random"])]).toEqual([1, 0, 1]);
});
