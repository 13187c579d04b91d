import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import type { Session } from "spotcheck";
import { dataParallelTrainer } from "spotcheck/trainer";
import { describe, expect } from "spotcheck/vitest";
import { Parser } from "tar";
import { onTestFinished, vi } from "vitest";
import { failureOf } from "../fixtures/programs.ts";
import { failedFit, PLACES, test } from "../fixtures/trainer/test.ts";

const database = (password: string) => `postgres://me:${password}@db/runs`;

/** Returns the function that gives what has been printed to standard error since. */
function watchStderr(): () => string {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  return () => write.mock.calls.map(([text]) => text).join("");
}

/** The files in each archive of code that reached the session's bucket. */
async function uploadedCode(session: Session): Promise<string[][]> {
  const Bucket = await session.defaultBucket();
  const { Contents = [] } = await session.clients.s3.send(new ListObjectsV2Command({ Bucket }));
  const archives = Contents.filter(({ Key = "" }) => /\/(code|source)\/.*\.tar\.gz$/.test(Key));
  return Promise.all(
    archives.map(async ({ Key }) => {
      const { Body } = await session.clients.s3.send(new GetObjectCommand({ Bucket, Key }));
      const bytes = Buffer.from((await Body?.transformToByteArray()) ?? []);
      const files: string[] = [];
      const parser = new Parser({
        onReadEntry(entry) {
          if (entry.type === "File" && !entry.path.startsWith("spotcheck")) files.push(entry.path);
          entry.resume();
        },
      });
      await new Promise((resolve) => parser.on("end", resolve).end(bytes));
      return files.sort();
    }),
  );
}

describe("the sagemaker backend", () => {
  test.override({ place: PLACES[2], settings: { packAlso: "data/*.{csv,json}" } });

  test("sends no credentials, environment or git-ignored file but those asked for", async ({
    on,
    storagePath,
    folder,
  }) => {
    const sourceDir = await folder({
      ".gitignore": "build\ndata\n",
      "build/loop.py": "import spotcheck\nspotcheck.report({'rows': open('data/rows.csv').read()})",
      "data/rows.csv": "3",
      "data/private.db": "",
      ".env": "",
      ".aws/credentials": "",
      "py/pyvenv.cfg": "",
    });
    const printed = watchStderr();
    const result = await dataParallelTrainer({ ...on, storagePath, sourceDir, loop: "build/loop.py" }).fit();

    expect(result.metrics).toMatchObject({ rows: "3" });
    const files = [".gitignore", "build/loop.py", "data/rows.csv"];
    expect(await uploadedCode(on.session)).toEqual([files, files]);
    expect(printed()).toContain("SPOTCHECK_PACK_ALSO='data/*.{csv,json},data/private.db'");
  });
});

test("an estimator's sourceDir goes whole with a warning, and what the job prints of it is masked", async ({
  estimator,
  folder,
  session,
}) => {
  const sourceDir = await folder({
    "train.py": "import os\nprint(os.environ['DB'])\nraise ValueError(open('.env').read().split('=')[1])",
    ".env": "WANDB_KEY=hidden-dotenv",
    ".git/HEAD": "",
    ".spotcheck/history.jsonl": "",
  });
  const printed = watchStderr();
  const environment = { DB: database("hidden-url") };
  const run = await failureOf(estimator({ entryPoint: "train.py", sourceDir, environment }).fit());

  expect(await uploadedCode(session)).toEqual([[".env", ".git/HEAD", "train.py"]]);
  expect(printed()).toContain("these credentials go to S3: .env.");
  expect(run.logs).toEqual(expect.arrayContaining([database("***"), "ValueError: ***"]));
  expect(run.description.FailureReason + (await readFile(run.history.path, "utf8"))).not.toContain("hidden-");
});

test("a trainer's error, its cause and its history hold no secret", async ({ on, storagePath, folder }) => {
  const code = await folder({
    "loop.py": "import os\nraise ValueError(os.environ['DB_PASS'] + ' ' + open('.env').read().split('=')[1])",
    ".env": "WANDB_KEY=hidden-dotenv",
  });
  const options = { ...on, storagePath, loop: join(code, "loop.py"), environment: { DB_PASS: "hidden-variable" } };
  const { message, cause, result } = await failedFit(dataParallelTrainer(options).fit());

  expect(message).toContain("ValueError: *** ***");
  expect((cause as Error).stack + (await readFile(result.history.path, "utf8"))).not.toContain("hidden-");
});
