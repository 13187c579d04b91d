// A trainer deletes only what it made, and commits only what it can restore whole.
import { existsSync } from "node:fs";
import { type FileHandle, mkdir, open, readdir, readFile, rename, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import type { Session } from "spotcheck";
import { type Callback, dataParallelTrainer, restore } from "spotcheck/trainer";
import { describe, expect, faults } from "spotcheck/vitest";
import { vi } from "vitest";
import { tagAllBut } from "../fixtures/tags.ts";
import { failedFit, loopFile, PLACES, test } from "../fixtures/trainer/test.ts";

const counting = (epochs: number) => ({ loop: loopFile("counting.py"), config: { epochs } });

/** A report's metrics, and for each rank the files that it saves with them. */
type Step = { metrics?: object; files?: Record<string, string>[]; mayFail?: boolean };
const scripted = (language: string, steps: Step[]) => ({
  loop: loopFile(`scripted.${language}`),
  config: JSON.parse(JSON.stringify({ steps })),
});

async function put(session: Session, root: string, files: Record<string, string>): Promise<void> {
  for (const [name, Body] of Object.entries(files)) {
    const url = new URL(`${root}/${name}`);
    if (url.protocol === "s3:") {
      await session.clients.s3.send(new PutObjectCommand({ Bucket: url.host, Key: url.pathname.slice(1), Body }));
    } else {
      await mkdir(dirname(fileURLToPath(url)), { recursive: true });
      await writeFile(url, Body);
    }
  }
}

async function filesAt(uri: string, stored: (uri: string) => Promise<object>): Promise<object> {
  if (uri.startsWith("s3:")) return stored(uri);
  const files: Record<string, string> = {};
  for (const name of await readdir(new URL(uri), { recursive: true })) {
    const path = join(fileURLToPath(uri), name);
    if ((await stat(path)).isFile()) files[name] = await readFile(path, "utf8");
  }
  return files;
}

const mine = (...folders: string[]) => Object.fromEntries(folders.map((folder) => [`${folder}/count`, "mine"]));

describe.for([PLACES[0], PLACES[1]])("with $storage storage", (place) => {
  test.override({ place });

  test("folders that only look like a run's stay, and its own litter goes", async ({
    on,
    storagePath,
    session,
    stored,
  }) => {
    const uri = `${storagePath}/taken`;
    const before = mine("checkpoint_500-0", "checkpoint_000001-1", "checkpoint_000002-2", "mail-0", "mail-3");
    await put(session, uri, before);
    const options = { ...on, ...counting(3), storagePath, name: "taken", checkpoints: { keep: 1 }, maxFailures: 1 };
    const first = await dataParallelTrainer(options).fit({
      faults: [faults.killWorker({ atIteration: 2, midSave: true })],
    });
    expect(await filesAt(uri, stored)).toMatchObject(before);
    expect(first).toKeepCheckpoints([3]);

    const newest = first.checkpoint?.uri.slice(uri.length + 1) ?? "";
    const copies = mine(...["000002", "000004", "best"].map((name) => newest.replace("000003", name)));
    const added = { ...copies, [`${newest}/model.onnx`]: "exported" };
    await put(session, uri, added);
    await (await restore(uri, { ...on, config: { epochs: 4 } })).fit();
    const left = await filesAt(uri, stored);
    expect(left).toMatchObject({ ...before, ...added });
    expect(Object.keys(left).filter((name) => name.endsWith("/rank-0"))).toEqual([
      expect.stringMatching(/^checkpoint_000004-/),
    ]);
  });
});

test("retention does not follow a link to a checkpoint that was moved away", async ({ on, storagePath, scratch }) => {
  const first = await dataParallelTrainer({ ...on, ...counting(1), storagePath, checkpoints: { keep: 1 } }).fit();
  const place = fileURLToPath(first.checkpoint?.uri ?? "");
  await rename(place, join(scratch, "archived"));
  await symlink(join(scratch, "archived"), place);
  await (await restore(first.path, { ...on, config: { epochs: 2 } })).fit();
  expect(await readdir(join(scratch, "archived"))).toEqual(["count", "rank-0"]);
});

describe("with the best checkpoint to keep", () => {
  const checkpoints = { keep: 1, bestBy: { metric: "eval/acc", mode: "max" } } as const;
  const files = [{ state: "" }];

  test.for([["0.9"], [[0.9]]])("a score of %j fails its report", async ([acc], { on, storagePath }) => {
    const steps = [0.5, acc, 0.1].map((each) => ({ metrics: { eval: { acc: each } }, files }));
    const trainer = dataParallelTrainer({ ...on, ...scripted("py", steps), storagePath, checkpoints, maxFailures: 3 });
    const { message, result } = await failedFit(trainer.fit());
    expect(message).toContain(`number "eval/acc", but in iteration 2 rank 0 reported ${JSON.stringify(acc)}.`);
    expect(result).toHaveAttempts(1);
    expect(result).toKeepCheckpoints([1]);
  });

  test("scores that come in reports of their own delete nothing", async ({ on, storagePath }) => {
    const steps = [0.9, 0.5, 0.1].flatMap((acc) => [{ files }, { metrics: { eval: { acc } } }]);
    const result = await dataParallelTrainer({ ...on, ...scripted("py", steps), storagePath, checkpoints }).fit();
    expect(result).toKeepCheckpoints([1, 3, 5]);
    expect(result.warnings).toEqual([expect.stringContaining("never came with a checkpoint")]);
  });
});

const CLIENTS = PLACES.flatMap((place) => ["py", "mjs"].map((language) => ({ ...place, language, place })));
const QUICK_CLIENTS = ["local file py", "local file mjs", "sagemaker s3 py"];
const isQuick = ({ backend, storage, language }: (typeof CLIENTS)[number]) =>
  QUICK_CLIENTS.includes(`${backend} ${storage} ${language}`);

for (const { cases, tags } of tagAllBut(CLIENTS, isQuick, "long"))
  describe.for(cases)("a $language loop on $backend with $storage storage", { tags }, ({ place, language }) => {
    test.override({ place });

    test("ranks may save one name only with one content", async ({ on, storagePath, stored }) => {
      const steps: Step[] = [
        {
          files: [
            { "config.json": "same", "ü/0": "a" },
            { "config.json": "same", "ü/1": "b" },
          ],
        },
        {
          files: [
            { "config.json": "same", "optimizer.pt": "a" },
            { "config.json": "same", "optimizer.pt": "b" },
          ],
        },
      ];
      const options = { ...on, storagePath, numWorkers: 2, maxFailures: 3, checkpoints: { keep: 1 } };
      const { message, result } = await failedFit(
        dataParallelTrainer({ ...options, ...scripted(language, steps) }).fit(),
      );

      expect(message).toContain("Ranks saved different content as optimizer.pt (ranks 0, 1). One would replace");
      expect(result).toHaveAttempts(1);
      expect(result).toKeepCheckpoints([1]);
      expect(await filesAt(result.checkpoint?.uri ?? "", stored)).toEqual({
        "config.json": "same",
        "ü/0": "a",
        "ü/1": "b",
      });
    });

    test("a name that is not UTF-8 fails its report, and a loop that goes on commits the next", async ({
      on,
      storagePath,
    }) => {
      const files = [{ state: "", "cafLATIN1/shard": "" }];
      const steps = [{ files, mayFail: true }, { files: [{ state: "" }] }, { files }];
      const { message, result } = await failedFit(
        dataParallelTrainer({ ...on, ...scripted(language, steps), storagePath }).fit(),
      );
      expect(message).toMatch(/The name of caf\\xe9(\/shard)? is not UTF-8/);
      expect(result).toKeepCheckpoints([1]);
    });

    test("gathered numbers come back as they were given", async ({ on, storagePath, folder }) => {
      const code = await folder({
        "loop.py": `
        import spotcheck as s
        s.report({"seen": repr(s.all_gather([2**64 - 1 - s.get_rank(), 1.0, -0.0, float("nan")]))})`,
        "loop.mjs": `
        import { inspect } from "node:util";
        export default async ({ rank, report, allGather }) =>
          report({ seen: inspect(await allGather([2n ** 64n - 1n - BigInt(rank), -0, NaN])).replace(/\\s/g, "") });`,
      });
      const loop = join(code, `loop.${language}`);
      const { metrics } = await dataParallelTrainer({ ...on, loop, storagePath, numWorkers: 2 }).fit();
      expect(metrics.seen).toBe(
        language === "py"
          ? "[[18446744073709551615, 1.0, -0.0, nan], [18446744073709551614, 1.0, -0.0, nan]]"
          : "[[18446744073709551615n,-0,NaN],[18446744073709551614n,-0,NaN]]",
      );
    });
  });

describe("on S3", () => {
  test.override({ place: PLACES[1] });

  test("one rank's file may not be another's folder", async ({ on, storagePath }) => {
    const steps: Step[] = [{ files: [{ optimizer: "" }, { "optimizer/1": "" }] }];
    await expect(
      dataParallelTrainer({ ...on, ...scripted("mjs", steps), storagePath, numWorkers: 2 }).fit(),
    ).rejects.toThrow("Rank 0 saved a file as optimizer, and rank 1 a folder");
  });
});

test("a saved file that storage lacks, or a first checkpoint that it cannot hold, is named", async ({
  on,
  storagePath,
  folder,
}) => {
  const hidden = scripted("py", [{ files: [{ state: "", "a.spotcheck-partial": "" }] }]);
  await expect(dataParallelTrainer({ ...on, ...hidden, storagePath }).fit()).rejects.toThrow(
    "a.spotcheck-partial was saved but is not in storage",
  );
  const fromCheckpoint = await folder({ count: "1" });
  await writeFile(Buffer.from(`${fromCheckpoint}/caf\xe9`, "latin1"), "");
  await expect(dataParallelTrainer({ ...on, ...counting(1), storagePath, fromCheckpoint }).fit()).rejects.toThrow(
    "caf\\xe9 is not UTF-8",
  );
});

test("a commit is on the device before the older checkpoint goes", async ({ on, scratch, onTestFinished }) => {
  const run = join(scratch, "new/run");
  const older = join(run, "checkpoint_000001-1/count");
  let flushed: number[] = [];
  const handle = await open(scratch);
  const prototype: FileHandle = Object.getPrototypeOf(handle);
  await handle.close();
  const { sync } = prototype;
  const spy = vi.spyOn(prototype, "sync").mockImplementation(async function (this: FileHandle) {
    await sync.call(this);
    if (existsSync(older)) flushed.push((await this.stat()).ino);
  });
  onTestFinished(() => spy.mockRestore());
  const fromLastReport: Callback = {
    onReport() {
      flushed = [];
    },
  };
  const options = { storagePath: dirname(run), name: "run", checkpoints: { keep: 1 }, callbacks: [fromLastReport] };
  await dataParallelTrainer({ ...on, ...counting(2), ...options }).fit();

  const placeOf = async (path: string) => flushed.indexOf((await stat(join(run, path))).ino);
  const checkpoint = ["checkpoint_000002-1/count", "checkpoint_000002-1/rank-0", "checkpoint_000002-1", ".", ".."];
  const places = await Promise.all(checkpoint.map(placeOf));
  const entry = await placeOf("spotcheck-run/0000000003.json");
  expect(existsSync(older)).toBe(false);
  expect(places).not.toContain(-1);
  expect(entry).toBeGreaterThan(Math.max(...places));
  expect(await placeOf("spotcheck-run")).toBeGreaterThan(entry);
});
