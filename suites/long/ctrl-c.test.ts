// @module-tag long
// A job on AWS would outlive the process that started it. `spotcheck up` stands in for the account.
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { ListTrainingJobsCommand, SageMakerClient } from "@aws-sdk/client-sagemaker";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { onTestFinished } from "vitest";
import { SPOTCHECK, VITEST } from "../../fixtures/checkout.ts";
import { test } from "../../fixtures/running-cloud.ts";
import { WITHOUT_VITEST } from "../../fixtures/user-project.ts";

type Env = Record<string, string>;

const REGIONS = ["us-west-2", "us-east-1", "eu-west-1"];
/** No host ever starts, so a job runs until it is stopped, and costs this machine nothing. */
const delays = { downloadingSeconds: 3600 };

async function jobsRunning(env: Env, regions = REGIONS): Promise<string[]> {
  const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID ?? "", secretAccessKey: env.AWS_SECRET_ACCESS_KEY ?? "" };
  const lists = regions.map(async (region) => {
    const client = new SageMakerClient({ region, endpoint: env.AWS_ENDPOINT_URL, credentials });
    const query = new ListTrainingJobsCommand({ MaxResults: 100, StatusEquals: "InProgress" });
    const { TrainingJobSummaries = [] } = await client.send(query).finally(() => client.destroy());
    return TrainingJobSummaries.map(({ TrainingJobName = "" }) => TrainingJobName);
  });
  return (await Promise.all(lists)).flat();
}

/** Starts Node as a terminal starts a command: in a process group of its own. */
function start(args: string[], cwd: string, env: Env) {
  const child = execa(process.execPath, args, {
    cwd,
    env: { ...WITHOUT_VITEST, ...env },
    detached: true,
    reject: false,
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  /** Returns the jobs that still run at the moment when the process is gone. */
  async function send(signal: NodeJS.Signals, to: "group" | "process"): Promise<string[]> {
    const exited = once(child, "exit");
    process.kill((to === "group" ? -1 : 1) * (child.pid as number), signal);
    await exited;
    return jobsRunning(env);
  }
  return { child, send };
}

const LAUNCHES = `
  import { openSession } from "spotcheck";
  const session = await openSession({ pendingSeconds: 0.2, regions: ${JSON.stringify(REGIONS)} });
  if (process.argv[2]) process.on("SIGINT", () => console.log("handled"));
  console.log("ready");
  const launch = (spot) => session.launch({ entryPoint: "train.py", spot }).catch((error) => console.log(error.message));
  await Promise.all([launch(true), launch(false)]);
  await session.close();`;

test("Ctrl-C at any moment of a launch leaves no job running in any region", { timeout: 900_000 }, async ({
  pretendAws,
  project,
}) => {
  const { env } = await pretendAws({
    delays,
    capacity: [
      { region: "us-west-2", outcome: "pending" },
      { region: "us-east-1", outcome: "starting" },
    ],
    lostReplies: [{ region: "us-east-1", times: "always" }],
  });
  const root = await project({ "launch.mjs": LAUNCHES, "train.py": "" });
  // The moments are spread over the time that a launch takes here to reach its last region.
  const timed = start(["launch.mjs"], root, env);
  await once(timed.child.stdout, "data");
  const startedAt = Date.now();
  await expect.poll(() => jobsRunning(env, REGIONS.slice(-1))).toHaveLength(2);
  const launchMs = Date.now() - startedAt;
  expect(await timed.send("SIGINT", "group")).toEqual([]);

  const stoppedIn = new Set<string>();
  for (const [index, percent] of [0, 10, 25, 40, 55, 70, 85, 100, 120].entries()) {
    const { child, send } = start(["launch.mjs"], root, env);
    await once(child.stdout, "data");
    await setTimeout((launchMs * percent) / 100);
    const signal = index % 4 === 3 ? "SIGTERM" : "SIGINT";
    expect(await send(signal, "group"), `at ${percent}% of the launch`).toEqual([]);
    const ended = await child;
    expect(ended.signal).toBe(signal);
    for (const [, region = ""] of ended.stderr.matchAll(/^spotcheck: Stopped train-\S+ in (\S+)\.$/gm))
      stoppedIn.add(region);
  }
  expect(await jobsRunning(env)).toEqual([]);
  expect(stoppedIn.size).toBeGreaterThan(1);
});

test("a program that handles Ctrl-C itself lives on, and its launches are over", async ({ pretendAws, project }) => {
  const { env } = await pretendAws({ delays });
  const root = await project({ "launch.mjs": LAUNCHES.replace("0.2", "600"), "train.py": "" });
  const { child, send } = start(["launch.mjs", "with a handler"], root, env);
  await expect.poll(() => jobsRunning(env)).toHaveLength(2);

  expect(await send("SIGINT", "process")).toEqual([]);
  const { exitCode, stdout } = await child;
  expect([exitCode, stdout]).toEqual([
    0,
    expect.stringMatching(/handled\nThe process got SIGINT, and its SageMaker jobs were stopped/),
  ]);
});

const SUITE = `
  import { test } from "spotcheck/vitest";
  test.for([1, 2])("trains %i", (_, { estimator }) => estimator({ entryPoint: "train.py" }).fit());`;

test.for([
  ["forks", "SIGINT", "group"],
  ["forks", "SIGTERM", "process"],
  ["threads", "SIGINT", "group"],
] as const)("under vitest's %s, %s to the %s stops the jobs", async ([pool, signal, to], { pretendAws, project }) => {
  const { env } = await pretendAws({ delays });
  const root = await project({ "a.test.ts": SUITE, "b.test.ts": SUITE, "train.py": "" });
  const { child, send } = start([VITEST, "run", `--pool=${pool}`, "--maxWorkers=2"], root, env);
  await expect.poll(() => jobsRunning(env)).toHaveLength(2);

  expect(await send(signal, to)).toEqual([]);
  expect((await child).stderr.match(/^spotcheck: Stopped train-/gm)).toHaveLength(2);
  // Each file has a second test, which a worker that lived on would start.
  expect(await jobsRunning(env)).toEqual([]);
});

test("so does Ctrl-C under verify --on sagemaker", async ({ pretendAws, folder, machine }) => {
  const { env } = await pretendAws({ delays });
  const cwd = await folder({
    "train.py": `
      import os, sys
      state = sys.argv[1] + "/state"
      for step in range(os.path.getsize(state) + 1 if os.path.exists(state) else 1, 7):
          print(f"step={step} loss={1 / step**2}")
          if step == 3: open(state, "w").write("...")`,
  });
  const verify = [
    SPOTCHECK,
    "verify",
    "--on=sagemaker",
    "--max-jobs=9",
    "--",
    machine.python,
    "train.py",
    "{checkpoint_dir}",
  ];
  const { child, send } = start(verify, cwd, { ...env, SPOTCHECK_EVIDENCE_DIR: join(cwd, ".spotcheck") });
  await expect.poll(() => jobsRunning(env)).not.toEqual([]);

  expect(await send("SIGINT", "group")).toEqual([]);
  expect((await child).stderr).toMatch(/Got SIGINT, so the SageMaker jobs .*\nspotcheck: Stopped verify-/s);
});
