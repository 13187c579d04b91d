// Runs unchanged against the local cloud, where CPUs stand in, and against AWS.
import { expect, test } from "spotcheck/vitest";
import { mnistData, mnistJob } from "../../fixtures/mnist/job.ts";

test("MNIST trains with NCCL on two p4de instances", { tags: ["sagemaker", "gpu"] }, async ({ launch }) => {
  const run = await launch(mnistJob({ backend: "nccl", instanceType: "ml.p4de.24xlarge", spot: false }), {
    data: { training: mnistData },
  });

  expect(run.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
});
