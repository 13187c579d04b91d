import { eventsOf, FaultNotFiredError, type Run } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { needsSandbox, seenIn, test } from "../fixtures/programs.ts";

/** Saves every third step and keeps one save. It waits at the steps in `pauses`, so that faults land exactly. */
const COUNTER = `
  import argparse, json, os, pathlib, signal, sys, time
  parser = argparse.ArgumentParser()
  parser.add_argument("--out", type=pathlib.Path)
  parser.add_argument("--pauses", type=json.loads)
  options = parser.parse_args()
  def save():
      older = list(options.out.iterdir())
      (options.out / str(step)).write_text("state")
      for path in older: path.unlink()
  signal.signal(signal.SIGTERM, lambda *_: (save(), sys.exit(0)))
  step = start = max((int(path.name) for path in options.out.iterdir()), default=0)
  leftover = pathlib.Path.home() / "leftover"
  print("SAW", json.dumps([start, leftover.exists()]))
  leftover.touch()
  while step < 10:
      step += 1
      print(f"step={step} square={step * step}")
      if step in options.pauses and step > start + 2: time.sleep(1.5)
      if step % 3 == 0: save()`;

const spot = (pauses: number[]) => ({ spot: true, hyperparameters: { out: "/opt/ml/checkpoints", pauses } });
const pickUps = (run: Run) => seenIn(run).map(([start]) => start);

test("a restart has a fresh disk, the synced checkpoints, and SageMaker's statuses", async ({ program, stored }) => {
  const steady = await (await program(COUNTER, spot([]))).fit();
  const twice = [faults.spotInterruption({ afterStep: 5 }), faults.spotInterruption({ afterStep: 8 })];
  const shaken = await (await program(COUNTER, spot([5, 8]))).fit({}, { faults: twice });

  expect(shaken).toResumeLike(steady);
  expect(seenIn(shaken)).toEqual([
    [0, false],
    [3, false],
    [6, false],
  ]);
  expect(eventsOf(shaken.history, "fault-fired").map(({ step }) => step)).toEqual([5, 8]);
  const attempt = ["Starting", "Downloading", "Training"];
  expect(shaken.description.SecondaryStatusTransitions?.map(({ Status }) => Status)).toEqual([
    ...attempt,
    "Interrupted",
    ...attempt,
    "Interrupted",
    ...attempt,
    "Uploading",
    "Completed",
  ]);
  expect(await stored(shaken.description.CheckpointConfig?.S3Uri ?? "")).toEqual({ 9: "state" });
});

test("saves and deletes reach S3 while the job runs, and a new job resumes from them", async ({
  program,
  upload,
  folder,
  stored,
}) => {
  const checkpointUri = await upload(await folder({ 3: "from an earlier job" }));
  const job = await program(COUNTER.replace("sleep(1.5)", "sleep(600)"), { ...spot([8]), checkpointUri });
  job.fit().catch(() => {});
  await expect.poll(() => stored(checkpointUri)).toEqual({ 6: "state" });
});

test("a checkpoint folder outside /opt/ml is mounted in a sandbox", async ({ program, stored, machine, skip }) => {
  needsSandbox(machine, skip);
  const request = { CheckpointConfig: { LocalPath: "/var/state/run" } };
  const run = await (await program(`open("/var/state/run/a", "w").write("1")`, { spot: true, request })).fit();
  expect(await stored(run.description.CheckpointConfig?.S3Uri ?? "")).toEqual({ a: "1" });
});

describe("with a sync that lags", () => {
  test.override({ settings: { checkpointSyncSeconds: 600 } });

  test("what had not reached S3 is lost, and the matcher says so", async ({ program }) => {
    const job = await program(COUNTER, spot([5]));
    const shaken = await job.fit({}, { faults: [faults.spotInterruption({ afterStep: 5, unsynced: "lose" })] });
    expect(pickUps(shaken)).toEqual([0, 0]);
    expect(() => expect(shaken).not.toResumeLike(shaken)).toThrow("inconclusive: No checkpoint had reached S3");
  });
});

describe("a SIGTERM notice", () => {
  const withNotice = (noticeSeconds: number) => ({
    faults: [faults.spotInterruption({ afterStep: 5, noticeSeconds })],
  });

  test("stops at the toolkit, so the script's last save never runs", async ({ program }) => {
    expect(pickUps(await (await program(COUNTER, spot([5]))).fit({}, withNotice(0.3)))).toEqual([0, 3]);
  });

  describe("that is forwarded", () => {
    test.override({ settings: { forwardSigterm: true } });

    test("lets the script save first", async ({ program }) => {
      expect(pickUps(await (await program(COUNTER, spot([5]))).fit({}, withNotice(60)))).toEqual([0, 5]);
    });
  });
});

test("a program that ignores its checkpoint is caught, though its numbers match", async ({ program }) => {
  const job = await program(COUNTER.replace("step = start = max", "step = start = 0 * max"), spot([5]));
  const [steady, shaken] = await Promise.all([
    job.fit(),
    job.fit({}, { faults: [faults.spotInterruption({ afterStep: 5 })] }),
  ]);
  expect(() => expect(shaken).toResumeLike(steady)).toThrow("lost-work: Attempt 2 started over at step 1");
});

test("a fault that never fires fails the fit", async ({ program }) => {
  const fitting = (await program(COUNTER, spot([]))).fit({}, { faults: [faults.spotInterruption({ afterStep: 11 })] });
  await expect(fitting).rejects.toThrow(FaultNotFiredError);
  await expect(fitting).rejects.toThrow("The last step seen was 10");
});

test("a fit reads its steps with the user's pattern", async ({ program }) => {
  const job = await program(COUNTER.replace("step={step} square={step * step}", "<{step}> {step * step}"), spot([5]));
  const metrics = String.raw`<(?<step>\d+)> (?<square>\d+)`;
  const [steady, shaken] = await Promise.all([
    job.fit({}, { metrics }),
    job.fit({}, { metrics, faults: [faults.spotInterruption({ afterStep: 5 })] }),
  ]);
  expect(shaken).toResumeLike(steady);
  expect(shaken).toHaveIterations({ total: 10, sinceRestore: 7 });
});
