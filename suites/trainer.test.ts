import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import { eventsOf, FaultNotFiredError, StorageError } from "spotcheck";
import { type Callback, dataParallelTrainer, FencedError, restore, xgboostTrainer } from "spotcheck/trainer";
import { describe, expect, faults } from "spotcheck/vitest";
import { needsSandbox } from "../fixtures/programs.ts";
import { tagAllBut } from "../fixtures/tags.ts";
import { failedFit, loopFile, PLACES, test } from "../fixtures/trainer/test.ts";

const counting = { loop: loopFile("counting.py"), config: { epochs: 4 } };
const errorsOf = (result: Parameters<typeof eventsOf>[0]) =>
  eventsOf(result, "attempt-failed").map(({ error }) => error.split(":")[0]);

const LOOPS = ["counting.py", "counting.mjs"];

describe.for([PLACES[0], PLACES[2]])("on $backend", (place) => {
  test.override({ place });

  for (const { cases, tags } of tagAllBut(LOOPS, (_, index) => place.backend === "local" || index === 0, "long"))
    test.for(cases)(
      "%s survives a throw, a kill in mid-save and a hang",
      { tags },
      async (loop, { on, storagePath }) => {
        const trainer = dataParallelTrainer({
          ...on,
          ...counting,
          loop: loopFile(loop),
          storagePath,
          numWorkers: 2,
          maxFailures: "unlimited",
          hangSeconds: 4,
        });
        const result = await trainer.fit({
          faults: [
            faults.throwInWorker({ rank: 1, atIteration: 2 }),
            faults.killWorker({ atIteration: 3, midSave: true }),
            faults.hangWorker({ rank: 1, atIteration: 4 }),
          ],
        });

        expect(errorsOf(result.history)).toEqual(["InjectedFault", "WorkerDied", "WorkerHung"]);
        expect(result).toHaveIterations({ total: 4, sinceRestore: 1 });
        expect(result).toKeepCheckpoints([1, 2, 3, 4]);
        expect(eventsOf(result.history, "checkpoints-found")[0]?.names).toHaveLength(4);
      },
    );
});

test("a worker that dies with no exception is quoted, with no secret", async ({ on, storagePath, scratch }) => {
  const loop = join(scratch, "loop.py");
  await writeFile(loop, 'import os\nprint("No space left for", os.environ["API_KEY"], flush=True)\nos._exit(1)');
  const trainer = dataParallelTrainer({ ...on, storagePath, loop, environment: { API_KEY: "Hidden1value" } });
  await expect(trainer.fit()).rejects.toThrow("Rank 0 exited with code 1. Its last line: No space left for ***");
});

describe("on sagemaker", () => {
  test.override({ place: PLACES[2] });

  test("a Node loop's large file goes up in parts, as one over 5 GiB must", async ({
    on,
    storagePath,
    folder,
    session,
  }) => {
    const loop = `
      import { mkdtempSync, writeFileSync } from "node:fs";
      export default async ({ report }) => {
        const checkpoint = mkdtempSync("/tmp/save-");
        writeFileSync(checkpoint + "/large", Buffer.alloc(20 * 2 ** 20));
        await report({ loss: 1 }, checkpoint);
      };`;
    await dataParallelTrainer({ ...on, loop: join(await folder({ "loop.mjs": loop }), "loop.mjs"), storagePath }).fit();
    const { Contents = [] } = await session.clients.s3.send(
      new ListObjectsV2Command({ Bucket: new URL(storagePath).host }),
    );
    // The tag of an object that came in parts ends with their number.
    expect(Contents.find(({ Key }) => Key?.endsWith("/large"))?.ETag).toMatch(/-3"$/);
  });

  test("workers cannot see the test's disk, and each adds files to one checkpoint", async ({
    on,
    storagePath,
    folder,
    stored,
    machine,
    skip,
  }) => {
    needsSandbox(machine, skip);
    const code = await folder({
      "loop.py": `${await readFile(counting.loop, "utf8")}\nspotcheck.report({"sees": Path(config["path"]).exists()})`,
    });
    const result = await dataParallelTrainer({
      ...on,
      storagePath,
      loop: join(code, "loop.py"),
      numWorkers: 2,
      config: { epochs: 1, path: code },
    }).fit();

    expect(result.metrics.sees).toBe(false);
    expect(await stored(result.checkpoint?.uri ?? "")).toEqual({
      count: "1",
      "rank-0": "state 1",
      "rank-1": "state 1",
    });
  });
});

describe("when S3 misbehaves", () => {
  test.override({ place: PLACES[1] });

  test("throttles, stalls and cut transfers that the SDKs retry cost no attempt", async ({ on, storagePath }) => {
    const result = await dataParallelTrainer({ ...on, ...counting, storagePath, maxFailures: 1 }).fit({
      faults: [
        faults.s3Throttle({ operation: "put", key: "spotcheck-run" }),
        faults.s3Stall({ operation: "list", seconds: 0.2 }),
        faults.s3Cut({ operation: "put", key: "checkpoint_000002" }),
        faults.s3Cut({ operation: "get", key: "checkpoint_000002" }),
        faults.killWorker({ atIteration: 3 }),
      ],
    });
    expect(result).toHaveAttempts(2);
    expect(result).toHaveIterations({ total: 4, sinceRestore: 2 });
  });

  test("a commit that fails leaves the older checkpoint in place", async ({ on, storagePath }) => {
    const trainer = dataParallelTrainer({ ...on, ...counting, storagePath, checkpoints: { keep: 1 } });
    const failed = await failedFit(
      trainer.fit({ faults: [faults.s3Failure({ operation: "put", key: "spotcheck-run", after: 3, times: 3 })] }),
    );

    expect(failed.cause).toBeInstanceOf(StorageError);
    expect(failed).not.toBeInstanceOf(FencedError);
    expect(failed.result).toKeepCheckpoints([2]);
    expect(await (await restore(failed.result.path, on)).fit()).toHaveIterations({ total: 4, sinceRestore: 2 });
  });
});

describe.for([PLACES[0], PLACES[1]])("with $storage storage", (place) => {
  test.override({ place });

  test("the older of two live trainers is fenced off", async ({ on, storagePath }) => {
    let newer: unknown;
    const takeOver: Callback = {
      async onReport({ trainingIteration }) {
        if (trainingIteration === 3) newer = await (await restore(`${storagePath}/shared`, on)).fit();
      },
    };
    const older = await failedFit(
      dataParallelTrainer({
        ...on,
        ...counting,
        storagePath,
        name: "shared",
        maxFailures: 5,
        callbacks: [takeOver],
      }).fit(),
    );

    expect(older).toBeInstanceOf(FencedError);
    expect(older.cause).toBeInstanceOf(FencedError);
    expect(older.result).toHaveAttempts(1);
    expect(newer).toHaveIterations({ total: 4, sinceRestore: 2 });
    expect(await (await restore(older.result.path, on)).fit()).toKeepCheckpoints([1, 2, 3, 4]);
  });
});

test.for([
  [{ frequency: 2 }, [2, 4, 5]],
  [{ frequency: 2, atEnd: false }, [2, 4]],
  [{ frequency: 0 }, [5]],
  [{ keep: 2, bestBy: { metric: "count", mode: "min" } }, [1, 2, 5]],
] as const)("checkpoints %j keeps %j", async ([checkpoints, kept], { on, storagePath }) => {
  const result = await dataParallelTrainer({
    ...on,
    ...counting,
    storagePath,
    checkpoints,
    config: { epochs: 5 },
  }).fit();
  expect(result).toKeepCheckpoints(kept);
  expect(result.checkpoints.map(({ iteration }) => iteration)).toEqual(kept);
  expect(result.bestCheckpoint?.iteration).toBe("bestBy" in checkpoints ? 1 : kept.at(-1));
});

test("the matchers say what they found, also on a program that knows nothing of spotcheck", async ({ program }) => {
  const source =
    "import sys\nfor step in 1, 2, 3: print(f'step={step} loss=1'); open(f'{sys.argv[2]}/epoch-{step}.pt', 'w').close()";
  const run = await (await program(source, { spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } })).fit();

  expect(run).toHaveIterations({ total: 3, sinceRestore: 3 });
  expect(run).toKeepCheckpoints(3);
  expect(() => expect(run).toHaveIterations({ total: 4 })).toThrow("Expected total 4, but the iterations are total 3");
  expect(() => expect(run).toHaveAttempts(2)).toThrow("Expected 2 attempts, but there were 1");
  expect(() => expect(run).toKeepCheckpoints([2, 3])).toThrow("the store holds epoch-1.pt, epoch-2.pt, epoch-3.pt");
});

test("secrets reach the workers and no file", async ({ on, storagePath, folder }) => {
  const code = await folder({
    "loop.py":
      "import spotcheck\nkey = spotcheck.get_config()['hub']['apiKey']\nspotcheck.report({'echo': key, 'size': len(key), 'loss': float('nan')})",
  });
  const config = { hub: { apiKey: "very-secret" } };
  const result = await dataParallelTrainer({ ...on, storagePath, loop: join(code, "loop.py"), config }).fit();
  expect(result.metrics).toMatchObject({ echo: "***", size: 11, loss: Number.NaN });

  const log = join(fileURLToPath(result.path), "spotcheck-run");
  for (const file of [result.history.path, ...(await readdir(log)).map((name) => join(log, name))]) {
    expect(await readFile(file, "utf8")).not.toContain("very-secret");
  }
  await expect(restore(result.path, on)).rejects.toThrow("had some at config.hub.apiKey");
  expect((await (await restore(result.path, { ...on, config })).fit()).metricsHistory).toMatchObject([
    { size: 11, loss: Number.NaN },
  ]);
});

test("mistakes are named, and harm no run", async ({ on, storagePath, folder }) => {
  const options = { ...on, ...counting, storagePath, name: "once" };
  const { path, checkpoint } = await dataParallelTrainer(options).fit();
  await expect(dataParallelTrainer(options).fit()).rejects.toThrow("Continue it with restore");
  expect(() => dataParallelTrainer({ ...options, backend: "sagemaker" })).toThrow("Use an s3:// storage path");
  expect(() => dataParallelTrainer({ ...options, name: "../up" })).toThrow("without slashes");
  expect(() => xgboostTrainer({ storagePath, labelColumn: "y" })).toThrow('a dataset named "train"');
  await expect(restore("s3://bucket/run")).rejects.toThrow("Pass a `session`");
  await expect((await restore(path, on)).fit({ faults: [faults.killWorker({ atIteration: 9 })] })).rejects.toThrow(
    FaultNotFiredError,
  );

  const uneven = join(
    await folder({ "loop.py": "import spotcheck\nif spotcheck.get_rank(): spotcheck.report({})" }),
    "loop.py",
  );
  await expect(dataParallelTrainer({ ...on, storagePath, loop: uneven, numWorkers: 2 }).fit()).rejects.toThrow(
    "Every rank must call report equally often",
  );

  await rm(new URL(`${checkpoint?.uri}/count`));
  await expect((await restore(path, on)).fit()).rejects.toThrow("count was removed or changed after its commit");
});
