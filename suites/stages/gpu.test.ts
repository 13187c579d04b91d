// Runs against AWS, and as a rehearsal against the local cloud, whose hosts have no GPUs.
import { expect, test } from "spotcheck/vitest";
import { mnistData, mnistJob } from "../../fixtures/mnist/job.ts";

const { SPOTCHECK_TARGET, AWS_ENDPOINT_URL } = process.env;
// With an endpoint, a local cloud stands in for the account.
const isOnAws = SPOTCHECK_TARGET?.trim().toLowerCase() === "aws" && !AWS_ENDPOINT_URL;
const name = isOnAws
  ? "MNIST trains with NCCL on two p4de instances"
  : "the GPU job is rehearsed locally, where gloo may stand in for NCCL";

test(name, { tags: ["sagemaker", "gpu"] }, async ({ launch }) => {
  const run = await launch(mnistJob({ backend: "nccl", instanceType: "ml.p4de.24xlarge", spot: false }), {
    data: { training: mnistData },
  });

  expect(run.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
  if (isOnAws) expect(run.logs).not.toContainEqual(expect.stringContaining("gloo stands in for nccl"));
});
