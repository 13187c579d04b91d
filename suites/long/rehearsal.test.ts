// @module-tag long
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "spotcheck/vitest";
import { parse } from "yaml";
import { type Buildspec, runBuildspec } from "../../fixtures/buildspec.ts";
import { CHECKOUT } from "../../fixtures/checkout.ts";
import { pushTrainingImage } from "../../fixtures/images.ts";
import { REHEARSAL_SPEED } from "../../fixtures/rehearsal.ts";
import { test } from "../../fixtures/running-cloud.ts";

const read = (name: string) => parse(readFileSync(join(CHECKOUT, "codebuild", name), "utf8"));

/** The workflow's own variables and commands, in the form of a buildspec. */
function workflow(): Buildspec {
  const { env, steps } = read("github-actions.yml").jobs.sagemaker;
  const commands: string[] = steps.flatMap(({ run }: { run?: string }) => (run?.includes("npx ") ? run : []));
  const [tests = "", ...rest] = commands.map((command) => command.replace("=reports/", '="$REPORTS"/'));
  return {
    env: { variables: { ...env, SPOTCHECK_RUN_ID: "github-1-1" } },
    phases: { build: { commands: [tests], finally: rest } },
  };
}

const NO_P4DE = [{ instanceType: "ml.p4de.24xlarge" }];
// The sweep's builds start no job.
const shards = read("batch.yml").batch["build-graph"].flatMap(({ env }: Buildspec) =>
  env.variables.SHARD ? env.variables : [],
);

// Only gpu.yml is given the GPUs. The other builds that hold its test would repeat it.
// The manual's first command for AWS shows that a rehearsal can fail: see manual/examples.test.ts.
test.for([
  { name: "sagemaker.yml", spec: read("sagemaker.yml"), builds: [{}], capacity: [] },
  { name: "gpu.yml", spec: read("gpu.yml"), builds: [{}], capacity: [] },
  { name: "batch.yml", spec: read("batch.yml"), builds: shards, capacity: NO_P4DE },
  { name: "github-actions.yml", spec: workflow(), builds: [{}], capacity: NO_P4DE },
])(
  "$name passes with AWS's delays",
  { timeout: 600_000 },
  async ({ spec, builds, capacity }, { pretendAws, folder }) => {
    const aws = await pretendAws({ delays: "aws", newAccount: true, capacity }, REHEARSAL_SPEED);
    const project = { ...aws.env, SPOTCHECK_IMAGE: await pushTrainingImage(aws.env), SPOTCHECK_ROLE: "TeamTraining" };
    const written = await Promise.all(
      builds.map(async (variables: object) => {
        const REPORTS = await folder({});
        // A build's clean-up stops the jobs that have its id.
        const own = {
          REPORTS,
          SPOTCHECK_SUMMARY: join(REPORTS, "summary.md"),
          GITHUB_STEP_SUMMARY: join(REPORTS, "summary.md"),
          CODEBUILD_BUILD_ID: `build:${randomUUID()}`,
        };
        await runBuildspec(spec, {
          ...project,
          ...variables,
          ...own,
          SPOTCHECK_EVIDENCE_DIR: join(REPORTS, "evidence"),
        });
        const report = readdirSync(REPORTS).find((name) => name.endsWith(".xml")) ?? "";
        return readFileSync(join(REPORTS, report), "utf8");
      }),
    );

    const reports = written.join();
    const count = (tag: string) => reports.split(`<${tag}`).length - 1;
    expect([count("testcase") - count("skipped"), count("skipped")]).toEqual([1, capacity.length]);
  },
);
