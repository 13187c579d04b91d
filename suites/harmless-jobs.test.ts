// Jobs, the launcher and the local cloud delete or replace only what they made.
import { chmod, cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { CreateBucketCommand, ListBucketsCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { eventsOf, openSession, type Run, readHistory, type Session } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { onTestFinished, vi } from "vitest";
import { seenIn, test } from "../fixtures/programs.ts";

const regions = ["us-west-2", "us-east-1"];
const warningsOf = (run: Run) => eventsOf(run.history, "warning").map(({ message }) => message);

/** Says what it restored, saves the next number in place of the last, and below `LAST` waits to be interrupted. */
const ROTATES = `
  import json, os, pathlib, sys, time
  folder = pathlib.Path(sys.argv[2])
  saves = list(folder.glob("save-?"))
  names = sorted(path.name for path in folder.iterdir())
  print("SAW", json.dumps(" ".join([os.environ["AWS_REGION"], *names])), flush=True)
  number = max([int(save.name[-1]) for save in saves], default=0) + 1
  (folder / f"save-{number}").write_text("job")
  for save in saves: save.unlink()
  if number < int(os.environ["LAST"]):
      print(f"step={number} loss=1", flush=True)
      time.sleep(60)`;

describe("a launch that moves between regions", () => {
  const moving = test.extend<{ move(files: Record<string, string>, last: number): Promise<Run & { uri: string }> }>({
    move: ({ launch, folder, upload }, use) =>
      use(async (files, last) => {
        const uri = await upload(await folder(files), "mine");
        const code = await folder({ "train.py": ROTATES });
        const job = {
          entryPoint: join(code, "train.py"),
          spot: true,
          checkpointUri: uri,
          hyperparameters: { out: "/opt/ml/checkpoints" },
          environment: { LAST: String(last) },
        };
        const throttled = faults.s3Throttle({ operation: "put", key: "/data/", times: 3 });
        const run = await launch(job, { regions, data: { training: code }, faults: last === 0 ? [throttled] : [] });
        return Object.assign(run, { uri });
      }),
  });
  moving.override({ settings: { retryPauseSeconds: 0.01 } });

  describe("after a throttled upload and a full second region", () => {
    moving.override({ scenario: { capacity: [{ region: "us-east-1" }] } });

    moving("finds the user's checkpoints as they were", async ({ move, stored }) => {
      const run = await move({ notes: "mine", "save-4": "mine" }, 0);
      expect(seenIn(run)).toEqual(["us-west-2 notes save-4"]);
      expect(await stored(run.uri)).toEqual({ notes: "mine", "save-5": "job" });
    });
  });

  moving("takes them to the second region, also if the first was never reached", async ({ move, stored }) => {
    const run = await move({ "save-4": "mine" }, 0);
    expect(seenIn(run)).toEqual(["us-east-1 save-4"]);
    expect(await stored(run.uri)).toEqual({ "save-4": "mine" });
  });

  const interruptedAway = { region: "us-east-1", afterStep: 1 };
  const fullAway = { region: "us-east-1", after: 1 };

  describe("and comes back with a save that replaced one of its own", () => {
    moving.override({
      scenario: {
        spotInterruptions: [{ region: "us-west-2", afterStep: 1 }, interruptedAway],
        capacity: [{ region: "us-west-2", after: 1, times: 1 }, fullAway],
      },
    });

    moving("brings it to the user's prefix", async ({ move, stored }) => {
      const run = await move({ notes: "mine" }, 3);
      expect(seenIn(run)).toEqual(["us-east-1 notes save-1", "us-west-2 notes save-2", "us-west-2 notes"]);
      expect(await stored(run.uri)).toEqual({ notes: "mine", "save-3": "job" });
    });
  });

  describe("and comes back with a save that replaced one of the user's", () => {
    moving.override({
      scenario: { spotInterruptions: [interruptedAway], capacity: [{ region: "us-west-2", times: 1 }, fullAway] },
    });

    moving("goes on in a prefix of its own, and says so", async ({ move, stored }) => {
      const run = await move({ "save-4": "mine" }, 6);
      expect(seenIn(run)).toEqual(["us-east-1 save-4", "us-west-2 save-5"]);
      expect(await stored(run.uri)).toEqual({ "save-4": "mine" });
      const place = run.description.CheckpointConfig?.S3Uri ?? "";
      expect(await stored(place)).toEqual({ "save-6": "job" });
      expect(warningsOf(run)).toContainEqual(expect.stringMatching(`goes on in ${place}.*delete save-4`));
    });
  });
});

test("where hosts write one name, the cloud says whose file was kept", async ({
  program,
  stored,
  session,
  scratch,
}) => {
  const source = `
    import os, sys
    host, out = os.environ["SM_CURRENT_HOST"], os.environ["SM_OUTPUT_DIR"]
    for folder in sys.argv[2], os.environ["SM_MODEL_DIR"], out + "/data", out + "/intermediate":
        for name, text in ("state", host), ("alike", "same"), (host, host):
            with open(f"{folder}/{name}", "w") as file: file.write(text)
    open(sys.argv[2] + "/caf\\udce9", "w").close()`;
  const output = `s3://${await session.defaultBucket()}/live`;
  const hyperparameters = { out: "/opt/ml/checkpoints", sagemaker_s3_output: output };
  const run = await (await program(source, { instanceCount: 2, spot: true, hyperparameters })).fit();

  await session.download(run.description.ModelArtifacts?.S3ModelArtifacts ?? "", scratch);
  const kept = {
    "the checkpoint folder": (await stored(run.description.CheckpointConfig?.S3Uri ?? "")).state,
    "output/intermediate": (await stored(`${output}/${run.name}/output/intermediate`)).state,
    "model/": (await execa("tar", ["-xOf", join(scratch, "model.tar.gz"), "state"])).stdout,
    "output/data/": "algo-1",
  };
  expect(warningsOf(run)).toEqual([
    expect.stringContaining("caf\\xe9 is not UTF-8"),
    ...Object.entries(kept).map(([where, host]) =>
      expect.stringContaining(`in ${where}: state (algo-1, algo-2; ${host}'s was kept). `),
    ),
  ]);
});

test("an upload does not pass over a name that is not UTF-8", async ({ upload, folder }) => {
  const data = await folder({ first: "" });
  await writeFile(Buffer.from(`${data}/caf\xe9`, "latin1"), "");
  await expect(upload(data)).rejects.toThrow("caf\\xe9 is not UTF-8");
});

/** The settings that make one session's S3 the user's own server to another. */
const asOwnServer = ({ environment }: Session) => ({
  s3Endpoint: environment.AWS_ENDPOINT_URL,
  s3AccessKey: environment.AWS_ACCESS_KEY_ID,
  s3SecretKey: environment.AWS_SECRET_ACCESS_KEY,
});

test("a session removes only the buckets that it made on the user's server", async ({
  machine,
  evidenceDir,
  onTestFinished,
}) => {
  // Like AWS and unlike MinIO, moto lets an owner in us-east-1 "create" a bucket again.
  const settings = { evidenceDir, python: machine.python, region: "us-east-1" };
  const server = await openSession({ ...settings, s3Source: "moto" });
  onTestFinished(server.close);
  await server.clients.s3.send(new CreateBucketCommand({ Bucket: "models" }));
  await server.clients.s3.send(new PutObjectCommand({ Bucket: "models", Key: "best.pt", Body: "mine" }));

  const session = await openSession({ ...settings, ...asOwnServer(server) });
  for (const Bucket of ["models", "scratch"]) await session.clients.s3.send(new CreateBucketCommand({ Bucket }));
  await session.close();
  expect((await server.clients.s3.send(new ListBucketsCommand())).Buckets).toMatchObject([{ Name: "models" }]);
  expect(await server.download("s3://models", evidenceDir)).toEqual(["best.pt"]);
});

describe("evidence", () => {
  test("goes only while it is the folder that was written, unchanged", async ({
    program,
    evidenceDir,
    machine,
    session,
  }) => {
    await mkdir(join(evidenceDir, "results"), { recursive: true });
    await writeFile(join(evidenceDir, "results/history.jsonl"), "mine");
    const job = await program("", { request: { TrainingJobName: "results" } });
    const others = await program("");
    const runs = await Promise.all([job.fit(), others.fit(), others.fit(), others.fit()]);
    const [, annotated, explained, original] = runs.map(({ history }) => dirname(history.path)) as string[];
    await writeFile(`${annotated}/notes.md`, "mine");
    expect(() => expect(runs[2]).toHaveAttempts(2)).toThrow(`${explained}/report.html`);
    await cp(`${original}`, join(evidenceDir, "copy"), { recursive: true, preserveTimestamps: true });
    await mkdir(join(evidenceDir, "unrelated"));
    await writeFile(join(evidenceDir, "unrelated/removable.txt"), "files that I can remove");
    const newest = dirname((await others.fit()).history.path);

    await (
      await openSession({ evidenceDir, keepEvidence: 1, python: machine.python, ...asOwnServer(session) })
    ).close();
    const expected = ["copy", "results", "unrelated", basename(`${annotated}`), basename(newest)];
    expect((await readdir(evidenceDir)).sort()).toEqual(expected.sort());
    expect(await readFile(join(evidenceDir, "results/history.jsonl"), "utf8")).toBe("mine");
  });

  test("that was copied among the user's files replaces no page of theirs", async ({ folder }) => {
    const notes = await folder({ "report.html": "mine" });
    await cp(join(import.meta.dirname, "../fixtures/formats/history-v1.jsonl"), join(notes, "history.jsonl"));
    const history = await readHistory(join(notes, "history.jsonl"));
    expect(() => expect(history).toHaveAttempts(9)).toThrow(`Report: ${notes}/report-2.html`);
    expect(await readFile(join(notes, "report.html"), "utf8")).toBe("mine");
  });
});

test("a job whose name is taken leaves the code of the job that has it", async ({ program, stored }) => {
  const options = { request: { TrainingJobName: "nightly" } };
  const { description } = await (await program("print('first')", options)).fit();
  const uri = JSON.parse(description.HyperParameters?.sagemaker_submit_directory ?? "");
  const code = await stored(uri);

  await expect((await program("print('second')", options)).fit()).rejects.toThrow(/nightly/);
  expect(await stored(uri)).toEqual(code);
});

test.runIf(process.platform === "linux")(
  "without a sandbox, a job changes none of the user's files",
  async ({ folder, machine }) => {
    const [tools, mine] = [await folder({ bwrap: "#!/bin/sh\nexit 1" }), await folder({ weights: "mine" })];
    await chmod(join(tools, "bwrap"), 0o755);
    vi.stubEnv("PATH", `${tools}:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const code = await folder({
      "train.py": `
        import contextlib, os, pathlib
        for name in ("SM_MODEL_DIR", "TMPDIR", "HOME", "SPOTCHECK_CLUSTER_DIR"):
            pathlib.Path(os.environ[name], "own").write_text("job")
        weights = pathlib.Path(os.environ["MINE"], "weights")
        for change in (weights.unlink, lambda: weights.write_text("job")):
            with contextlib.suppress(PermissionError):
                change()
        weights.with_name("last").touch()`,
    });
    const session = await openSession({ python: machine.python, evidenceDir: await folder({}) });
    const fitting = session.estimator({ entryPoint: join(code, "train.py"), environment: { MINE: mine } }).fit();

    await expect(fitting.finally(session.close)).rejects.toThrow(
      /Permission denied: \S+last'.*\nThis host may write only/s,
    );
    expect([await readdir(mine), await readFile(join(mine, "weights"), "utf8")]).toEqual([["weights"], "mine"]);
  },
);
