// @module-tag containers

import { execa } from "execa";
import { describe, expect, faults } from "spotcheck/vitest";
import { counterJob } from "../../fixtures/counter/job.ts";
import { failureOf, OUTLIVES_ITS_PEERS, test } from "../../fixtures/programs.ts";

const image = "123456789012.dkr.ecr.us-west-2.amazonaws.com/training:v1";

describe("in the job's own image", () => {
  test.override({ settings: { images: { "*/training:*": "spotcheck-training" }, requireImage: true } });

  test("two containers under the real toolkit are interrupted and resume", async ({ estimator }) => {
    const job = estimator(counterJob({ image, instanceCount: 2 }));
    const [steady, shaken] = await Promise.all([
      job.fit(),
      job.fit({}, { faults: [faults.spotInterruption({ afterStep: 6 })] }),
    ]);

    expect(shaken).toResumeLike(steady);
    expect(shaken.logs).toContainEqual(expect.stringContaining("sagemaker-training-toolkit INFO"));
    expect(
      (
        await execa("docker", [
          "ps",
          "--all",
          "--quiet",
          "--filter",
          `ancestor=spotcheck-training`,
          "--filter",
          "status=exited",
        ])
      ).stdout,
    ).toBe("");
  });

  test("interrupted containers vanish together", async ({ program, stored }) => {
    const job = await program(OUTLIVES_ITS_PEERS, { image, instanceCount: 3, spot: true });
    const run = await job.fit({}, { faults: [faults.spotInterruption({ afterStep: 1 })] });
    expect(await stored(run.description.CheckpointConfig?.S3Uri ?? "")).toEqual({ started: "" });
  });

  test("an entry point replaces the image's, and its exit code decides", async ({ program }) => {
    const AlgorithmSpecification = {
      ContainerEntrypoint: ["sh", "-c"],
      ContainerArguments: ["echo broken > /opt/ml/output/failure; exit 7"],
    };
    const run = await failureOf((await program("", { image, request: { AlgorithmSpecification } })).fit());
    expect(run.description.FailureReason).toBe("AlgorithmError: broken\n, exit code: 7");
  });
});
