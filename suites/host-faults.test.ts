// Faults of one host, in jobs that run on demand.
import { eventsOf, FaultUnavailableError, formatTimeline, InputError, JobTimeoutError, type Run } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { ringJob } from "../fixtures/counter/job.ts";
import { onPretendedAws, warningsOf } from "../fixtures/pretended-aws.ts";
import { failureOf, test } from "../fixtures/programs.ts";

const afterStep = 7;
const retried = { maxRetries: 1 };
const losing = (options = {}) => ({ faults: [faults.hostFailure({ afterStep, ...options })] });
const statusesOf = (run: Run) => run.description.SecondaryStatusTransitions?.map(({ Status }) => Status).join(" ");

test("a lost host is retried, and a job that saves as it dies or trains on alone is caught", async ({ estimator }) => {
  const fit = (flaw?: "saves" | "goes-on") => estimator(ringJob(flaw, retried)).fit({}, losing());
  const [steady, shaken] = await Promise.all([estimator(ringJob(undefined, retried)).fit(), fit()]);

  expect(shaken).toResumeLike(steady);
  expect(shaken).toFailFast();
  expect(shaken.description.RetryStrategy).toEqual({ MaximumRetryAttempts: 1 });
  expect(statusesOf(shaken)).toBe("Starting Downloading Training Starting Downloading Training Uploading Completed");
  expect(formatTimeline(shaken.history)).toMatch(
    /FAULT failure of algo-2 after step 7, fired at step \d+\n.* algo-1 exits with 1\n.*attempt 2 starts/,
  );

  const [saves, goesOn] = await Promise.all([fit("saves"), fit("goes-on")]);
  expect(() => expect(saves).toResumeLike(steady)).toThrow(/^(diverged|wrong-steps): /);
  expect(() => expect(goesOn).toResumeLike(steady)).toThrow(/^diverged: total differs/);
  expect(() => expect(goesOn).toFailFast()).toThrow(/^hang: algo-1 still ran/);
});

test("the retries are counted, and are for the platform's faults alone", async ({ estimator, program }) => {
  const twice = { faults: [2, 5].map((step) => faults.hostFailure({ host: "algo-1", afterStep: step })) };
  const [spent, unretried, crashed] = await Promise.all([
    failureOf(estimator(ringJob(undefined, retried)).fit({}, twice)),
    failureOf(estimator(ringJob()).fit({}, losing())),
    failureOf((await program("raise SystemExit('InternalServerError')", retried)).fit()),
  ]);

  expect([spent, unretried].map((run) => run.description.FailureReason?.split(":")[0])).toEqual([
    "InternalServerError",
    "InternalServerError",
  ]);
  expect(spent).toHaveAttempts(2);
  expect(unretried).toHaveAttempts(1);
  expect(crashed).toHaveAttempts(1);
  expect(() => expect(crashed).not.toFailFast()).toThrow("inconclusive: No host was seen to outlive another");
});

describe.for([
  ["killHost", "exit code: 137"],
  ["hangHost", "TimeoutError: timed out"],
] as const)("%s", ([kind, reason]) => {
  const breaking = (waitSeconds?: number) => [faults[kind]({ afterStep, waitSeconds })];

  test("fails the job, and the next job shows whether a host saved on its way out", async ({ estimator, session }) => {
    const bucket = await session.defaultBucket();
    const brokenAndRestarted = async (flaw?: "saves") => {
      const job = estimator(ringJob(flaw, { ...retried, checkpointUri: `s3://${bucket}/${flaw}` }));
      return [await failureOf(job.fit({}, { faults: breaking() })), await job.fit()] as const;
    };
    const [steady, sound, saves] = await Promise.all([
      estimator(ringJob(undefined, retried)).fit(),
      brokenAndRestarted(),
      brokenAndRestarted("saves"),
    ]);

    expect(sound[0].description.FailureReason).toMatch(new RegExp(`^AlgorithmError: .*${reason}`, "s"));
    expect(sound[0]).toHaveAttempts(1);
    expect(sound[0]).toFailFast({ withinSeconds: 25 });
    expect(() => expect(sound[0]).toFailFast({ withinSeconds: 0 })).toThrow(/^hang: algo-1 still ran/);
    expect(sound).toResumeLike(steady);
    expect(() => expect(saves).toResumeLike(steady)).toThrow(/^(diverged|wrong-steps): /);
  });
});

test("a host that waits for a dead one is killed by the platform, and named", async ({ estimator }) => {
  const killing = { faults: [faults.killHost({ afterStep, waitSeconds: 1 })] };
  const run = await failureOf(estimator(ringJob("waits")).fit({}, killing));

  expect(warningsOf(run)).toEqual([expect.stringContaining("algo-1 still ran 1 s after algo-2 had died")]);
  expect(() => expect(run).toFailFast()).toThrow(
    /^hang: algo-1 still ran [\d.]+ s after the kill of algo-2 after step 7/,
  );
  expect(() => expect(run).toFailFast({ withinSeconds: 600 })).toThrow(
    /^inconclusive: .*Raise the fault's waitSeconds/,
  );
});

test("a host that waits for a frozen one holds the job until its timeout, and is named", async ({ estimator }) => {
  // Both hosts must start and take a step within the timeout, on a busy machine too.
  const fitting = estimator(ringJob("waits")).fit(
    {},
    { faults: [faults.hangHost({ afterStep: 1 })], timeoutSeconds: 40 },
  );
  await expect(fitting).rejects.toThrow(JobTimeoutError);
  await expect(fitting).rejects.toThrow("hang of algo-2 after step 1. After it, algo-1 did not end unaided.");
});

test("a host that the job lacks is refused before it starts", async ({ estimator }) => {
  const fitting = estimator(ringJob()).fit({}, losing({ host: "algo-3" }));
  await expect(fitting).rejects.toThrow(new InputError("The job has no host algo-3. Its last is algo-2."));
});

describe("in a scenario", () => {
  test.override({
    settings: { hosts: "process" },
    scenario: {
      hostFaults: [
        { kind: "host-failure", job: "ring", afterStep },
        { kind: "host-kill", host: "algo-3", afterStep },
      ],
    },
  });

  test("a rule strikes each job that has its host", async ({ estimator, session }) => {
    const [steady, shaken] = await Promise.all([
      estimator(ringJob(undefined, { ...retried, baseName: "steady" })).fit(),
      estimator(ringJob(undefined, retried)).fit(),
    ]);
    expect(shaken).toResumeLike(steady);
    expect(() => expect(session).toHaveFiredEveryRule()).toThrow(/^Never fired: hostFaults, rule 2, [^\n]*$/);
  });
});

describe("on AWS", () => {
  test.override({ settings: { stopGraceSeconds: 0 } });

  test("a stop and a new job stand in for a retry, and the other faults are unavailable", async ({
    session,
    evidenceDir,
  }) => {
    const aws = await onPretendedAws(session, { evidenceDir });
    const job = aws.estimator(ringJob(undefined, retried));
    const [steady, shaken] = await Promise.all([job.fit(), job.fit({}, losing({ afterStep: 4 }))]);

    expect(shaken).toResumeLike(steady);
    expect(shaken.name).toMatch(/-r1$/);
    expect(eventsOf(shaken.history, "fault-fired")).toMatchObject([{ fault: { kind: "host-failure" } }]);
    expect(warningsOf(shaken)).toEqual([expect.stringContaining("No host saw another die")]);
    expect(() => expect(shaken).toFailFast()).toThrow("inconclusive");

    for (const fault of [faults.killHost, faults.hangHost])
      await expect(job.fit({}, { faults: [fault({ afterStep })] })).rejects.toThrow(FaultUnavailableError);
    await expect(aws.estimator(ringJob()).fit({}, losing())).rejects.toThrow(FaultUnavailableError);
  });
});
