import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import {
  type Callback,
  canRestore,
  dataParallelTrainer,
  failAfterIteration,
  InjectedFailure,
  lightgbmTrainer,
  restore,
  xgboostTrainer,
} from "spotcheck/trainer";
import { describe, expect } from "spotcheck/vitest";
import { tagAllBut } from "../fixtures/tags.ts";
import { failedFit, loopFile, PLACES, test } from "../fixtures/trainer/test.ts";

const counting = loopFile("counting.py");
const rows = (count: number) =>
  Array.from({ length: count }, (_, x) => ({ x, wave: Math.sin(x), y: x + 20 * Math.sin(x) }));

const BOOSTED = [
  {
    library: "XGBoost",
    trainer: xgboostTrainer,
    file: "model.ubj",
    trees: "import xgboost; print(len(xgboost.Booster(model_file=path).get_dump()))",
  },
  {
    library: "LightGBM",
    trainer: lightgbmTrainer,
    file: "model.txt",
    trees: "import lightgbm; print(lightgbm.Booster(model_file=path).num_trees())",
  },
];

for (const { cases, tags } of tagAllBut(PLACES, ({ backend }) => backend === "local", "long"))
  describe.for(cases)("on $backend with $storage storage", { tags }, (place) => {
    test.override({ place });

    test("restore after a crash", async ({ on, storagePath, fitInNewProcess }) => {
      const given = { loop: loopFile("crashes_once.py"), config: { greeting: "hi" }, datasets: { train: rows(10) } };
      const { cause, result } = await failedFit(
        dataParallelTrainer({ ...on, ...given, storagePath, numWorkers: 2 }).fit(),
      );
      expect(cause).toMatchObject({
        name: "ShardError",
        message: "crashing on purpose",
        stack: expect.stringContaining('crashes_once.py", line'),
      });
      expect(result).toHaveIterations({ total: 1 });

      const restored = await fitInNewProcess(result.path, given);
      expect(restored).toHaveIterations({ total: 2, sinceRestore: 1 });
      expect(restored.metrics).toEqual({
        rows: [
          [0, 1, 2, 3, 4],
          [5, 6, 7, 8, 9],
        ],
        greeting: "hi",
        trainingIteration: 2,
        iterationsSinceRestore: 1,
      });
      expect(restored.path).toBe(result.path);
    });

    test.for(BOOSTED)(
      "boosted trees with $library",
      { tags: place.storage === "file" ? [] : ["long"] },
      async ({ trainer, file, trees }, { on, storagePath, scratch, session, machine }) => {
        const marker = join(scratch, "marker");
        const datasets = { train: rows(400) };
        await writeFile(marker, "");
        const settings = {
          labelColumn: "y",
          numBoostRound: 5,
          numWorkers: 2,
          checkpoints: { frequency: 1, keep: 1, atEnd: false },
        };
        const failed = await failedFit(
          trainer({ ...on, ...settings, storagePath, datasets, callbacks: [failAfterIteration(2, marker)] }).fit(),
        );
        expect(failed.cause).toBeInstanceOf(InjectedFailure);

        const digests: unknown[][] = [];
        const watcher: Callback = {
          onReport: (_, byRank) => digests.push(byRank.map(({ modelDigest }) => modelDigest)),
        };
        const result = await (await restore(failed.result.path, { ...on, datasets, callbacks: [watcher] })).fit();
        expect(result).toHaveIterations({ total: 5, sinceRestore: 3 });
        expect(result).toKeepCheckpoints([5]);
        expect(result.path).toBe(failed.result.path);
        expect(digests.at(-1)).toEqual([expect.stringMatching(/^\w{16}$/), digests.at(-1)?.[0]]);

        const uri = result.checkpoint?.uri ?? "";
        if (place.storage === "s3") await session.download(uri, scratch);
        const model = join(place.storage === "s3" ? scratch : fileURLToPath(uri), file);
        expect((await execa(machine.python, ["-c", `import sys; path = sys.argv[1]; ${trees}`, model])).stdout).toBe(
          "5",
        );
      },
    );

    test.for([
      { name: "named", save: true },
      { name: undefined, save: false },
    ])(
      "restore from storage alone, with name $name and checkpoints $save",
      async ({ name, save }, { on, storagePath, folder, fitInNewProcess }) => {
        const code = await folder({ "loop.py": await readFile(counting, "utf8") });
        const first = await dataParallelTrainer({
          ...on,
          storagePath,
          name,
          loop: join(code, "loop.py"),
          config: { epochs: 2, save },
        }).fit();
        await rm(code, { recursive: true });
        expect(first.path).toMatch(new RegExp(`/runs/${name ?? "run-\\d{14}-\\w{6}"}$`));
        expect(await canRestore(first.path, on)).toBe(true);

        // With no checkpoint there is nothing to go on from, so the loop runs again.
        const restored = await fitInNewProcess(first.path, {});
        expect(restored).toHaveIterations({ total: 2, sinceRestore: save ? 0 : 2 });
        expect(restored.metricsHistory.map(({ count }) => count)).toEqual([1, 2]);
      },
    );

    test("datasets must all be given again", async ({ on, storagePath }) => {
      const train = rows(2);
      const valid = rows(2);
      const uri = await dataParallelTrainer({
        ...on,
        storagePath,
        loop: counting,
        config: { epochs: 1 },
        datasets: { train, valid },
      }).save();

      await expect(restore(uri, on)).rejects.toThrow("Missing: train, valid.");
      await expect(restore(uri, { ...on, datasets: { train } })).rejects.toThrow(/Missing: valid\.$/);
      await expect(restore(uri, { ...on, datasets: { train, wrong: valid } })).rejects.toThrow(
        "Missing: valid. Unexpected: wrong.",
      );
      expect(await (await restore(uri, { ...on, datasets: { train, valid } })).fit()).toHaveIterations({ total: 1 });
    });

    test("what is not a run is refused", async ({ on, storagePath }) => {
      const isFile = place.storage === "file";
      if (isFile) await mkdir(new URL(`${storagePath}/empty`), { recursive: true });
      await expect(restore(`${storagePath}/empty`, on)).rejects.toThrow("it is empty");
      await expect(restore(isFile ? `${storagePath}/missing` : "s3://no-such-bucket/run", on)).rejects.toThrow(
        /does not exist/,
      );
      await expect(restore("gs://bucket/run", on)).rejects.toThrow('unknown scheme "gs"');
    });

    test("canRestore is true only at a run's root", async ({ on, storagePath }) => {
      const root = `${storagePath}/here`;
      expect(await canRestore(root, on)).toBe(false);
      const { checkpoint } = await dataParallelTrainer({
        ...on,
        storagePath,
        name: "here",
        loop: counting,
        config: { epochs: 1 },
      }).fit();

      const answers = [
        root,
        `${root}/`,
        storagePath,
        `${root}/spotcheck-run`,
        checkpoint?.uri ?? "",
        `${storagePath}/her`,
      ].map((uri) => canRestore(uri, on));
      expect(await Promise.all(answers)).toEqual([true, true, false, false, false, false]);
    });

    test("maxFailures 2 survives two failures and not three", async ({ on, storagePath }) => {
      const fit = (failAt: number[][]) =>
        dataParallelTrainer({
          ...on,
          storagePath,
          loop: counting,
          numWorkers: 2,
          maxFailures: 2,
          config: { epochs: 10, failAt },
        }).fit();

      const survived = await fit([
        [3, 0],
        [6, 2],
      ]);
      expect(survived).toHaveAttempts(3);
      expect(survived).toHaveIterations({ total: 10, sinceRestore: 5 });
      expect(survived.checkpoint?.iteration).toBe(10);

      const failed = await failedFit(
        fit([
          [3, 0],
          [6, 2],
          [9, 5],
        ]),
      );
      expect(failed.result).toHaveAttempts(3);
      expect(failed.cause).toMatchObject({ name: "RuntimeError", message: "failing at 9" });
    });

    test("restore after finishing", async ({ on, storagePath, folder }) => {
      const source = await readFile(counting, "utf8");
      const loops = await folder({
        "five.py": source.replace('config["epochs"] + 1', "6"),
        "ten.py": source.replace('config["epochs"] + 1', "11"),
      });
      const first = await dataParallelTrainer({
        ...on,
        storagePath,
        loop: join(loops, "five.py"),
        checkpoints: { keep: 2 },
      }).fit();
      expect(first).toKeepCheckpoints([4, 5]);

      const result = await (await restore(first.path, { ...on, loop: join(loops, "ten.py") })).fit();
      expect(result).toHaveIterations({ total: 10, sinceRestore: 5 });
      expect(result).toKeepCheckpoints([9, 10]);
      expect(result.path).toBe(first.path);
    });
  });

test("canRestore throws when the store is forbidden or unreachable", async ({ session, scratch }) => {
  const ask = (uri: string, env: object) =>
    execa(
      process.execPath,
      [
        "--input-type=module",
        "-e",
        `console.log(await (await import("spotcheck/trainer")).canRestore(process.argv[1]))`,
        uri,
      ],
      {
        env: { ...session.environment, SPOTCHECK_TARGET: "aws", SPOTCHECK_EVIDENCE_DIR: scratch, ...env },
      },
    );
  const uri = `s3://${await session.defaultBucket()}/run`;

  expect((await ask(uri, {})).stdout).toBe("false");
  await expect(ask(uri, { AWS_SECRET_ACCESS_KEY: "wrong" })).rejects.toThrow(/StorageError.*HTTP 403/);
  await session.close();
  await expect(ask(uri, {})).rejects.toThrow(/StorageError.*ECONNREFUSED/);
});
