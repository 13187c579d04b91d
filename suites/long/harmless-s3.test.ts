import { symlink } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { CHECKOUT } from "../../fixtures/checkout.ts";
import { programOf } from "../../fixtures/misleading/program.ts";
import { SYSTEMS, type System } from "../../fixtures/systems/systems.ts";
import { test } from "../../fixtures/systems/test.ts";
import { isThorough, sampleOf } from "../../fixtures/thorough.ts";

const twin = (kind: string, which: string, uri = "{checkpoint_uri}") => [
  "python",
  join(CHECKOUT, "fixtures/resume-faults/objects.py"),
  kind,
  which,
  uri,
];

test("a sound program that saves to {checkpoint_uri} passes, and each request is a crash point", async ({ verify }) => {
  const report = await verify({ command: twin("none", "sound"), sealed: true });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ description }) => description)).toEqual(
    expect.arrayContaining([
      "after the put of s3://spotcheck-sweep/checkpoints/step-06/step (after step 6)",
      "after the delete of s3://spotcheck-sweep/checkpoints/step-03/step (after step 6)",
    ]),
  );
});

test.for(
  sampleOf([
    ["pointer-first", "restart-failed"],
    ["deleted-first", "lost-work"],
    ["newest-trusted", "restart-failed"],
  ]),
)("the broken S3 twin of %s gets %s, which replays", async ([kind = "", expected], { verify }) => {
  const { findings } = await verify({ command: twin(kind, "broken"), sealed: true });
  expect(findings.map(({ id }) => id)).toEqual([`${expected} after a kill during a save`]);
  const replayed = await execa(findings[0]?.replay ?? "", { shell: true, cwd: "/", reject: false, all: true });
  expect(replayed.all).toContain(`FAIL ${expected}: `);
});

test.for(sampleOf(Object.keys(SYSTEMS).slice(0, 3) as System[]))(
  "a program reads the user's bucket, uploads to it and prunes it, and the bucket is unchanged, %s",
  async (system, { spotcheck, session, upload, folder, stored }) => {
    const objects = { "data/rate": "0.02", "run/step-01/old": "precious" };
    const uri = await upload(await folder(objects));
    const [bucket, ...prefix] = uri.slice("s3://".length).split("/");
    const source = programOf({
      before: `import boto3\ns3, at = boto3.client("s3"), lambda key: dict(Bucket="${bucket}", Key="${prefix.join("/")}/" + key)\nassert s3.get_object(**at("data/rate"))["Body"].read() == b"0.02"`,
      after:
        's3.put_object(**at("data/rate"), Body=b"0.02", Metadata={"by": "sweep"}); s3.put_object(**at("model"), Body=b"new"); s3.delete_object(**at("run/step-01/old"))\nassert boto3.client("sts").get_caller_identity()["Account"]',
    });
    const invocation = { cwd: await folder({ "train.py": source }), system, env: session.environment };
    const command = ["--", "python", "train.py", "{checkpoint_dir}", "sound"];
    const { exitCode, all } = await spotcheck(["verify", ...command], invocation);
    expect(await stored(uri)).toEqual(objects);
    expect(exitCode, all).toBe(0);
    expect(await spotcheck(["verify", "--sealed", ...command], invocation)).toMatchObject({
      exitCode: 2,
      all: expect.stringContaining("NoSuchKey"),
    });
  },
);

test("a program with a URI of its own is swept, and told of a checkpoint that is already there", async ({
  verify,
  session,
  upload,
  folder,
  stored,
}) => {
  const uri = await upload(await folder({ notes: "mine" }));
  const sweep = (which: string) => verify({ command: twin("newest-trusted", which, uri), env: session.environment });
  expect(await sweep("sound")).toSurviveEveryCrash();
  expect((await sweep("broken")).findings[0]?.crashPoint).toContain(`the put of ${uri}/step-06/step`);
  expect(await stored(uri)).toEqual({ notes: "mine" });

  await upload(await folder({ "step-03/step": "3", "step-03/weight": "1.0" }), uri.split("/").slice(3).join("/"));
  expect(await sweep("sound")).toMatchObject({
    verdict: "inconclusive",
    summary: expect.stringContaining("already there"),
  });
});

test("the JS SDK's copies and multipart uploads are crash points", async ({ verify, folder }) => {
  const cwd = await folder({
    "train.mjs": `
      import { S3 } from "@aws-sdk/client-s3";
      const s3 = new S3();
      const [Bucket, prefix] = process.argv[2].slice(5).split("/");
      const [state, partial] = ["state", "partial"].map((name) => ({ Bucket, Key: prefix + "/" + name }));
      let step = await s3.getObject(state).then(async ({ Body }) => Number(await Body.transformToString()), () => 0);
      while (step++ < 4) {
        console.log("step=" + step + " loss=" + 1 / step);
        if (step % 2) continue;
        const upload = { ...partial, UploadId: (await s3.createMultipartUpload(partial)).UploadId };
        const { ETag } = await s3.uploadPart({ ...upload, PartNumber: 1, Body: String(step) });
        await s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts: [{ ETag, PartNumber: 1 }] } });
        await s3.copyObject({ ...state, CopySource: Bucket + "/" + partial.Key });
      }`,
  });
  await symlink(join(CHECKOUT, "node_modules"), join(cwd, "node_modules"));
  const report = await verify({
    cwd,
    command: [process.execPath, "--no-warnings", "train.mjs", "{checkpoint_uri}"],
    sealed: true,
  });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ description }) => description).join()).toMatch(
    /completed multipart upload of .*the copy to /,
  );
});

if (isThorough)
  test("Lightning saves to an s3:// folder through s3fs, and is judged from the metric file there", async ({
    verify,
  }) => {
    const command = [
      "python",
      join(CHECKOUT, "fixtures/frameworks/lightning_trainer.py"),
      "{checkpoint_uri}",
      "--recipe",
    ];
    const report = await verify({ command, resume: [...command, "{latest:**/*.ckpt}"], sealed: true });
    expect(report).toSurviveEveryCrash();
    expect(report.recognised).toContain("metrics.csv");
  });

test("--on sagemaker sends no credentials, and a git-ignored file only if the program read it", async ({
  spotcheck,
  folder,
}) => {
  const before =
    'import helper\nopen("data/used")\nif "TRAINING_JOB_NAME" in os.environ: assert not any(map(os.path.exists, [".env", ".aws", "data/unused", "env"]))';
  const cwd = await folder({
    "train.py": programOf({ before }),
    "helper.py": "",
    ".gitignore": "data\nhelper.py",
    ...Object.fromEntries(
      [".env", ".aws/credentials", "data/used", "data/unused", "env/pyvenv.cfg"].map((name) => [name, "x"]),
    ),
  });
  const { exitCode, all } = await spotcheck(
    ["verify", "--on=sagemaker", "--max-jobs=6", "--", "python", "train.py", "{checkpoint_dir}", "broken"],
    { cwd },
  );
  expect([exitCode, all]).toEqual([1, expect.stringMatching(/\.env.*SPOTCHECK_PACK_ALSO.*diverged after any kill/s)]);
});
