// @module-tag containers

import { chmod } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { describe, expect, faults } from "spotcheck/vitest";
import { onTestFinished, vi } from "vitest";
import { counterJob, ringJob } from "../../fixtures/counter/job.ts";
import { warningsOf } from "../../fixtures/pretended-aws.ts";
import { failureOf, OUTLIVES_ITS_PEERS, test } from "../../fixtures/programs.ts";

const image = "123456789012.dkr.ecr.us-west-2.amazonaws.com/training:v1";

describe("in the job's own image", () => {
  test.override({ settings: { images: { "*/training:*": "spotcheck-training" } } });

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

  test("a container that is lost is heard to go, and its job is retried", async ({ estimator }) => {
    const fit = (flaw?: "saves", lost = [faults.hostFailure({ afterStep: 7 })]) =>
      estimator(ringJob(flaw, { image, maxRetries: 1 })).fit({}, { faults: lost });
    const [steady, shaken, saves] = await Promise.all([fit(undefined, []), fit(), fit("saves")]);

    expect(shaken).toResumeLike(steady);
    expect(shaken).toFailFast();
    expect(() => expect(saves).toResumeLike(steady)).toThrow(/^(diverged|wrong-steps): /);
  });

  test("the machine's GPUs are asked for, and an engine that has none to give says so", async ({ program, folder }) => {
    const tools = await folder({ "nvidia-smi": "#!/bin/sh\necho 'GPU 0: None'" });
    await chmod(join(tools, "nvidia-smi"), 0o755);
    vi.stubEnv("PATH", tools + delimiter + process.env.PATH);
    // No engine has this one, whatever its machine.
    vi.stubEnv("CUDA_VISIBLE_DEVICES", "GPU-00000000");
    onTestFinished(() => void vi.unstubAllEnvs());

    const run = await (await program("", { image })).fit();
    expect(warningsOf(run)).toEqual([
      expect.stringMatching(/cannot hand them to the job.*The engine said: .*(gpu|nvidia)/is),
    ]);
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
