import { expect, test } from "vitest";
import { historyOf, stepsOf } from "../../fixtures/unit/histories.ts";
import type { EventBody } from "../history/events.ts";
import { type Fault, faults } from "../model/faults.ts";
import { checkFaultsFired } from "./faults-fired.ts";

const [early, late] = [2, 9].map((afterStep) => faults.spotInterruption({ afterStep })) as [Fault, Fault];
const outage = faults.s3Failure({});

test.for<[string, Fault[], Fault[], EventBody[], RegExp]>([
  ["all fire, in any order", [early, late], [late, early], [], /^pass: Every fault fired/],
  ["one of two equal faults fires", [early, early], [early], [], /^fail: Never fired: [^;]*step 2\. No step was seen/],
  ["another fires instead", [late], [early], stepsOf(1, 1, 2, 3), /^fail: .*step 9\. The last step seen was 3\./],
  ["no request meets a storage fault", [outage], [], [], /^fail: .*No request matched/],
  ["both kinds are left", [outage, late], [], [], /^fail: .*; .*No step was seen/],
])("%s", ([, armed, fired, steps, expected]) => {
  const firings = fired.map((fault) => ({ type: "fault-fired", fault }) as const);
  const { outcome, message } = checkFaultsFired(
    historyOf({ type: "run-started", name: "", faults: armed }, ...steps, ...firings),
  );
  expect(`${outcome}: ${message}`).toMatch(expected);
});
