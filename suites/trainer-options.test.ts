import { rm } from "node:fs/promises";
import { join } from "node:path";
import { eventsOf } from "spotcheck";
import { type Callback, dataParallelTrainer, openResult, restore } from "spotcheck/trainer";
import { describe, expect, faults } from "spotcheck/vitest";
import { loopFile, PLACES, test } from "../fixtures/trainer/test.ts";

const counting = (epochs: number) => ({ loop: loopFile("counting.py"), config: { epochs } });

describe.for([PLACES[0], PLACES[1]])("with $storage storage", (place) => {
  test.override({ place });

  test("a new run starts from another's checkpoint, and keeps a copy for its retries", async ({ on, storagePath }) => {
    const first = await dataParallelTrainer({ ...on, ...counting(3), storagePath }).fit();
    const fromCheckpoint = first.checkpoints[1]?.uri;
    const second = dataParallelTrainer({ ...on, ...counting(4), storagePath, fromCheckpoint, maxFailures: 1 });
    await second.save();
    if (place.storage === "file") await rm(new URL(first.path), { recursive: true });

    const result = await second.fit({ faults: [faults.killWorker({ atIteration: 1 })] });
    expect(result.metricsHistory).toMatchObject([
      { trainingIteration: 1, count: 3 },
      { trainingIteration: 2, count: 4 },
    ]);
    const { history: _, ...stored } = result;
    expect(await openResult(result.path, on)).toEqual(stored);
  });
});

test("a checkpoint or a run that is not there is refused", async ({ on, storagePath, scratch }) => {
  const trainer = dataParallelTrainer({ ...on, ...counting(1), storagePath, fromCheckpoint: join(scratch, "none") });
  await expect(trainer.fit()).rejects.toThrow("fromCheckpoint: there is no file in");
  await expect(openResult(scratch, on)).rejects.toThrow(/it is empty|but no run/);
});

test("chosen datasets stay whole, also after a restore with more workers", async ({ on, storagePath, folder }) => {
  const source = `
    import spotcheck
    spotcheck.report({name: spotcheck.get_dataset_shard(name) for name in ("train", "test")})`;
  const loop = join(await folder({ "loop.py": source }), "loop.py");
  let shares: unknown;
  const record: Callback = {
    onReport(_, byRank) {
      shares = byRank;
    },
  };
  const given = { ...on, datasets: { train: [1, 2, 3, 4], test: [5, 6] }, callbacks: [record] };
  const { path } = await dataParallelTrainer({ ...given, loop, storagePath, unsharded: ["test"] }).fit();
  await (await restore(path, { ...given, numWorkers: 2 })).fit();

  expect(shares).toEqual([
    { train: [1, 2], test: [5, 6] },
    { train: [3, 4], test: [5, 6] },
  ]);
  expect(() => dataParallelTrainer({ ...given, loop, storagePath, unsharded: ["tests"] })).toThrow('mean "test"?');
});

test("a checkpoint without the metric ranks last, and a metric that never comes is pointed out", async ({
  on,
  storagePath,
  folder,
}) => {
  const source = `
    import pathlib, tempfile, spotcheck
    for metrics in {}, {"eval": {"acc": -float("inf")}}, {"eval": {"acc": float("nan")}}, {}:
        folder = tempfile.mkdtemp()
        pathlib.Path(folder, "state").touch()
        spotcheck.report(metrics, folder)`;
  const loop = join(await folder({ "loop.py": source }), "loop.py");
  const fitBy = (metric: string) =>
    dataParallelTrainer({ ...on, loop, storagePath, checkpoints: { keep: 1, bestBy: { metric, mode: "max" } } }).fit();

  const ranked = await fitBy("eval/acc");
  expect(ranked).toKeepCheckpoints([2, 4]);
  expect(ranked.warnings).toEqual([]);
  expect((await fitBy("accuracy")).warnings).toEqual([expect.stringMatching(/needs the number "accuracy".*eval/)]);
});

test("a loop that never reports is pointed out", async ({ on, storagePath }) => {
  const { warnings, history } = await dataParallelTrainer({ ...on, ...counting(0), storagePath }).fit();
  expect(warnings).toEqual([expect.stringContaining("never called report")]);
  expect(eventsOf(history, "warning").map(({ message }) => message)).toEqual(warnings);
});
