import { eventsOf } from "spotcheck";
import { expect, faults } from "spotcheck/vitest";
import { test } from "../fixtures/mnist/test.ts";

const midEpoch = { faults: [faults.spotInterruption({ afterStep: 120 })] };

test("two-host MNIST survives a spot interruption, and its forgetful twin does not", async ({ mnist }) => {
  const steady = await mnist().fit();
  const shaken = await mnist().fit(midEpoch);

  expect(shaken).toResumeLike(steady);
  expect(shaken.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
  expect(shaken.metrics).toEqual(steady.metrics);

  // The first resumed loss comes from restored weights. The missing momentum shows one update later.
  const forgetful = await mnist({ entryPoint: "forgets_optimizer.py" }).fit(midEpoch);
  const pickUp = eventsOf(forgetful.history, "step").find(({ attempt }) => attempt === 2)?.step ?? 0;
  const compare = () => expect(forgetful).toResumeLike(steady);
  expect(pickUp).toBeGreaterThan(100);
  expect(compare).toThrow(
    new RegExp(`^diverged: loss differs at step ${pickUp + 1} on algo-\\d: steady 0\\.\\d+, resumed 0\\.\\d+`),
  );
  expect(compare).toThrow(/Not restored: optimizer.*optimizer\.momentum_buffer/);
  expect(compare).toThrow(`Evidence: ${forgetful.history.path}`);
  // Choosing metrics narrows what is compared after the restart, and excuses nothing that it failed to load.
  expect(() => expect(forgetful).toResumeLike(steady, { metrics: ["lr"] })).toThrow(/Not restored: optimizer/);
});

test("two-host MNIST on demand loses a host and is retried, and its twin that saves as it dies fails", {
  tags: ["long"],
}, async ({ mnist }) => {
  const onDemand = { spot: false, maxRetries: 1 };
  const losingAHost = { faults: [faults.hostFailure({ host: "algo-2", afterStep: 120 })] };
  const steady = await mnist(onDemand).fit();
  const shaken = await mnist(onDemand).fit(losingAHost);

  expect(shaken).toResumeLike(steady);
  expect(shaken).toHaveAttempts(2);
  expect(shaken).toFailFast();
  expect(shaken.metrics).toEqual(steady.metrics);

  const anxious = await mnist({ ...onDemand, entryPoint: "saves_as_it_dies.py" }).fit(losingAHost);
  expect(() => expect(anxious).toResumeLike(steady)).toThrow(
    /^diverged: loss differs at step 1[2-4]\d.*Not restored: random/,
  );
});

test("a job that asks for NCCL, in any letter case, runs under MPI across an instance group, with gloo on CPUs", {
  tags: ["long"],
}, async ({ mnist }) => {
  const instanceGroups = [{ name: "train_group", instanceType: "ml.p4d.24xlarge", instanceCount: 2 }];
  const run = await mnist({ backend: "NCCL", instanceGroups, frameworkVersion: "2.8" }).fit();

  expect(run.description.HyperParameters).toHaveProperty("sagemaker_distributed_dataparallel_enabled", "true");
  expect(run.logs).toContainEqual(expect.stringMatching(/<stdout>: ?Rank 1 of 2/));
  expect(run.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
});

test("inductor compiles the network", { tags: ["long"] }, async ({ mnist }) => {
  const run = await mnist({ inductor: 1, instanceCount: 1, environment: { TORCH_LOGS: "output_code" } }).fit();

  expect(run.logs.some((line) => line.includes("Output code written to"))).toBe(true);
  expect(run.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
});
