import { readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { DescribeTrainingJobCommand, ListTrainingJobsCommand } from "@aws-sdk/client-sagemaker";
import { execa } from "execa";
import type { Session } from "spotcheck";
import { dataParallelTrainer, restore, xgboostTrainer } from "spotcheck/trainer";
import { describe, expect } from "spotcheck/vitest";
import { Parser } from "tar";
import { onTestFinished, vi } from "vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { failureOf } from "../fixtures/programs.ts";
import { failedFit, PLACES, test } from "../fixtures/trainer/test.ts";

const database = (password: string) => `postgres://me:${password}@db/runs`;
// Built from pieces, so that no scanner takes this file for holding one.
const TOKEN = ["hf", `hidden${"aB3x".repeat(7)}`].join("_");

/** All that is in a folder as one text, with archives unpacked. */
async function everythingIn(folder: string): Promise<string> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  const read = async (file: string) => (file.endsWith(".gz") ? gunzipSync(await readFile(file)) : readFile(file));
  return (await Promise.all(files.map(read))).join("\n");
}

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

const CREDENTIALS = {
  ".env": "WANDB_KEY=hidden-dotenv",
  ".git/HEAD": "",
  credentials: "[default]\naws_secret_access_key = hidden",
  "dev_accessKeys.csv": "Access key ID,Secret access key\nhidden,hidden",
  "hf_token.txt": TOKEN,
  "secrets.yaml": "wandb: hidden",
  "notes.txt": `log in with ${TOKEN}`,
};

test("an estimator's sourceDir goes without credentials", async ({ program, session }) => {
  const printed = watchStderr();
  await (await program({ "train.py": "", ".gitignore": "built", built: "", ...CREDENTIALS })).fit();

  expect(await uploadedCode(session)).toEqual([[".gitignore", "built", "train.py"]]);
  expect(printed()).toContain("Left out credentials: .env, credentials, dev_accessKeys.csv, hf_token.txt, notes.txt");
});

describe("with packAlso", () => {
  test.override({ settings: { packAlso: ".env,train.py" } });

  test("an estimator sends what is named, and what the job prints of it is masked", async ({ program, session }) => {
    const files = {
      "train.py": `import os # ${TOKEN}\nprint(os.environ['DB'])\nraise ValueError(open('.env').read().split('=')[1])`,
      ...CREDENTIALS,
    };
    const run = await failureOf((await program(files, { environment: { DB: database("hidden-url") } })).fit());

    expect(await uploadedCode(session)).toEqual([[".env", "train.py"]]);
    expect(run.logs).toEqual(expect.arrayContaining([database("***"), "ValueError: ***"]));
    expect(run.description.FailureReason + (await readFile(run.history.path, "utf8"))).not.toContain("hidden-");
  });
});

describe("on S3", () => {
  test.override({ place: PLACES[2] });

  test("a trainer's sourceDir is stored without credentials", async ({ on, storagePath, folder }) => {
    const sourceDir = await folder({ "loop.py": "token = tokenizer(x)", ...CREDENTIALS });
    await dataParallelTrainer({ ...on, storagePath, sourceDir, loop: "loop.py" }).save();
    expect(await uploadedCode(on.session)).toEqual([["loop.py"]]);
  });

  test("an entry script that holds a token goes nowhere", async ({ on, storagePath, folder, estimator }) => {
    const script = join(await folder({ "train.py": `import hub\nhub.login("${TOKEN}")` }), "train.py");
    const remedy = /^Line 2 of \S+train.py holds a secret.*`environment`.*SPOTCHECK_PACK_ALSO='train.py'/;
    await expect(dataParallelTrainer({ ...on, storagePath, loop: script }).save()).rejects.toThrow(remedy);
    await expect(estimator({ entryPoint: script }).fit()).rejects.toThrow(remedy);
    expect(await uploadedCode(on.session)).toEqual([]);
  });

  const LOOPS = {
    "loop.py": `
      import os, spotcheck
      got = [spotcheck.get_config()["password"], os.environ["DB"], os.environ["PLAIN"]]
      spotcheck.report({"got": [each[::-1] for each in got], "pin": spotcheck.get_config()["db_pwd"] + 1})
      raise ValueError(" ".join(got))`,
    "loop.mjs": `
      export default async function ({ config, report }) {
        const got = [config.password, process.env.DB, process.env.PLAIN];
        await report({ got: got.map((each) => [...each].reverse().join("")), pin: config.db_pwd + 1 });
        throw new Error(got.join(" "));
      }`,
  };

  test.for(Object.keys(LOOPS))(
    "secrets reach %s on SageMaker, and neither the job's description nor S3 at any time",
    async (loop, { on, storagePath, folder, session }) => {
      const config = { password: "hidden-cönfig", db_pwd: 73914628 };
      const environment = { DB: database("hidden-url"), PLAIN: "shown" };
      // What a driver that is killed would leave.
      const midway = await folder({});
      const onReport = async () => void (await session.download(`s3://${await session.defaultBucket()}/`, midway));
      const options = { ...on, storagePath, config, environment, callbacks: [{ onReport }], numWorkers: 2 };
      const { result } = await failedFit(
        dataParallelTrainer({ ...options, sourceDir: await folder(LOOPS), loop }).fit(),
      );

      const got = [config.password, ...Object.values(environment)].map((each) => [...each].reverse().join(""));
      expect(result.metrics).toMatchObject({ got, pin: config.db_pwd + 1 });
      const { sagemaker } = session.clients;
      const { TrainingJobSummaries: [job] = [] } = await sagemaker.send(new ListTrainingJobsCommand({}));
      const description = await sagemaker.send(new DescribeTrainingJobCommand(job));
      expect(description.Environment).toMatchObject({ PLAIN: "shown" });
      const stored = await everythingIn(midway);
      const inHex = Buffer.from("hidden-").toString("hex");
      expect(JSON.stringify(description) + stored).not.toMatch(new RegExp(`hidden-|73914628|${inHex}`));
      expect(stored).toContain('{"publicKey":');
      expect((await session.download(result.path, await folder({}))).join()).not.toContain("handover");
    },
  );
});

test("no secret of a config is stored in the run's folder, and restore asks for each", async ({
  on,
  scratch,
  folder,
}) => {
  const secret = {
    api_key: "hidden-1",
    password: "hidden-2",
    database: database("hidden-3"),
    wandb_key: "hidden-4",
    db_pwd: "hidden-5",
    hub: TOKEN,
    header: "Authorization: Bearer hidden-7",
    data: "https://b.test/k?X-Amz-Signature=hidden8hidden8hidden8",
    github_pat: "hidden-9",
    args: ["--auth", "hidden-10"],
    copied: "from hidden-11",
    byUrl: { [database("hidden-12")]: 1 },
  };
  const config = { ...secret, pad_token: "[PAD]", sort_key: "length", driver: "postgres" };
  const code = await folder({
    "loop.py": "import json, spotcheck\nspotcheck.report({'codes': list(json.dumps(spotcheck.get_config()).encode())})",
  });
  const environment = { VENDOR_TOKEN: "hidden-11", DB_PASSWORD: "postgres" };
  const storagePath = join(scratch, "runs");
  const path = await dataParallelTrainer({
    ...on,
    storagePath,
    loop: join(code, "loop.py"),
    config,
    environment,
  }).save();

  expect(await everythingIn(storagePath)).not.toContain("hidden");
  const paths = Object.keys(secret).map((name) => `config.${name === "args" ? "args.1" : name}`);
  await expect(restore(path, on)).rejects.toThrow(
    `had some at ${paths.join(", ")}. Give restore the \`config\` again.`,
  );
  const { metrics } = await (await restore(path, { ...on, config, environment })).fit();
  expect(JSON.parse(String(Buffer.from(metrics?.codes as number[])))).toEqual(config);
  expect(await everythingIn(storagePath)).not.toContain("hidden");
});

test("a library's trainer is not restored with an empty text for its secret", async ({ on, storagePath }) => {
  const options = { ...on, datasets: { train: [] } };
  const params = { tracker_token: "hidden-1" };
  const path = await xgboostTrainer({ ...options, storagePath, labelColumn: "y", params }).save();
  await expect(restore(path, { ...options, config: { numBoostRound: 3 } })).rejects.toThrow("`config: { params }`");
  expect(await (await restore(path, { ...options, config: { params } })).save()).toBe(path);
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

test("a sweep's page, report, histories and replay hold no secret, however it came or is spelled", async ({
  folder,
  machine,
}) => {
  const cwd = await folder({
    "train.py": `
      import json, pathlib, sys
      folder, auth, password = pathlib.Path(sys.argv[1]), sys.argv[3], sys.argv[5]
      wide = open(".env", encoding="utf-16").read().strip().split("=")[1]
      settings = json.dumps([auth.split(":")[1], password, wide, json.dumps(password)])
      # The first secret lies across the 64 MiB mark.
      weights = "0" * (2 ** 26 - 9) + "\\n"
      print("using", settings)
      if (folder / "state").exists():
          raise ValueError(f"whole: {(folder / 'state').read_text() == weights + settings} {settings}")
      for step in range(1, 5):
          print(f"step={step} loss={1 / step}")
          if step == 2:
              (folder / "partial").write_text(weights + settings)
              (folder / "partial").replace(folder / "state")`,
  });
  await writeFile(join(cwd, ".env"), "\ufeffWANDB_KEY=hidden-wide\r\n", "utf16le");
  const out = await folder({});
  const spotcheck = (words: string[], env = {}) =>
    execa(process.execPath, [SPOTCHECK, ...words], {
      cwd,
      env: { PATH: `${dirname(machine.python)}:${process.env.PATH}`, SPOTCHECK_EVIDENCE_DIR: out, ...env },
      reject: false,
      all: true,
    });
  const command = ["python", "train.py", "{checkpoint_dir}", "--auth", "me:hidden-auth", "--password", "hidden-ü"];
  const swept = await spotcheck(["verify", "--json", `${out}/r.json`, "--html", `${out}/r.html`, "--", ...command]);

  expect(swept.all).toContain("FAIL");
  expect(swept.all + (await everythingIn(out))).not.toContain("hidden-");
  const [{ replay, replayNeeds }] = JSON.parse(await readFile(`${out}/r.json`, "utf8")).findings;
  const values = ["me:hidden-auth", "hidden-ü", "hidden-wide"];
  const env = Object.fromEntries(values.map((value, index) => [`SPOTCHECK_SECRET_${index + 1}`, value]));
  expect(replayNeeds).toEqual(Object.keys(env));
  expect((await spotcheck(["replay", replay.split(" ").at(-1)], env)).all).toContain("whole: True");
});

test("verify --on sagemaker refuses a script that holds a token, and ends", async ({ folder, machine }) => {
  const cwd = await folder({
    "train.py": `
      import pathlib, sys # ${TOKEN}
      for step in range(1, 5):
          print(f"step={step} loss={1 / step}")
          pathlib.Path(sys.argv[1], "state").write_text(str(step))`,
  });
  const words = [
    "verify",
    "--on",
    "sagemaker",
    "--max-jobs",
    "8",
    "--",
    machine.python,
    "train.py",
    "{checkpoint_dir}",
  ];
  const { exitCode, stderr } = await execa(process.execPath, [SPOTCHECK, ...words], { cwd, reject: false });
  expect(stderr).toMatch(/Line 1 of \S+train.py holds a secret/);
  expect(exitCode).toBe(2);
});

test("the jobs of verify --on sagemaker get their secrets, and show none", async ({ folder, machine, session }) => {
  const cwd = await folder({
    "train.py": `
      import os, pathlib, sys
      state, given = pathlib.Path(sys.argv[1], "state"), [sys.argv[3], os.environ["DB_PASS"]]
      if state.exists():
          raise ValueError(f"lengths {[len(each) for each in given]} of {given[0]} and {given[1]}")
      for step in range(1, 5):
          print(f"step={step} loss={1 / step}")
          if step == 2:
              state.mkdir()
              (state / "step").touch()`,
    "spotcheck.yml": `
      version: 1
      jobs:
        one:
          command: python train.py {checkpoint_dir} --api-key $GIVEN
          verify: { on: sagemaker, maxJobs: 8 }`,
  });
  const flags = ["--env", "DB_PASS=hidden-'$ü", "--env", "PLAIN=shown"];
  const PATH = `${dirname(machine.python)}:${process.env.PATH}`;
  const { all } = await execa(process.execPath, [SPOTCHECK, "run", ...flags], {
    cwd,
    env: { ...session.environment, SPOTCHECK_TARGET: "aws", GIVEN: "hidden-flag", PATH },
    reject: false,
    all: true,
  });

  const { sagemaker } = session.clients;
  const { TrainingJobSummaries = [] } = await sagemaker.send(new ListTrainingJobsCommand());
  const jobs = await Promise.all(
    TrainingJobSummaries.map(({ TrainingJobName }) =>
      sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName })),
    ),
  );
  expect(jobs, all).toContainEqual(
    expect.objectContaining({ TrainingJobStatus: "Failed", Environment: expect.objectContaining({ PLAIN: "shown" }) }),
  );
  expect(JSON.stringify(jobs)).not.toContain("hidden-");
  expect(all).toContain("lengths [11, 10] of *** and ***");
  const bucket = await folder({});
  await session.download(`s3://${await session.defaultBucket()}`, bucket);
  expect((await everythingIn(bucket)) + (await everythingIn(join(cwd, ".spotcheck")))).not.toContain("hidden-");
});
