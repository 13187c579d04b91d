import type { UnfiredRule } from "../../model/scenario.ts";

const NO_CALL = "No call matched it, or fewer than `after`.";

const WHY: Record<UnfiredRule["section"], string> = {
  capacity: "No job asked for those instances, or fewer than `after`.",
  quotas: "No job went over its limit.",
  throttling: NO_CALL,
  lostReplies: NO_CALL,
  spotInterruptions: 'No spot job that it matches came that far. A step is a line such as "step=12 loss=0.31".',
  hostFaults: 'No job that it matches has that host and came that far. A step is a line such as "step=12 loss=0.31".',
  s3: "No S3 request matched it, or fewer than `after`.",
};

export const nameOfRule = ({ section, number }: UnfiredRule): string => `${section}, rule ${number}`;

export const describeUnfired = (unfired: UnfiredRule): string =>
  `Never fired: ${nameOfRule(unfired)}, ${JSON.stringify(unfired.rule)}. ${WHY[unfired.section]}`;
