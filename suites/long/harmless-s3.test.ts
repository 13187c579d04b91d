// @module-tag long

import { readFile, symlink } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../../fixtures/checkout.ts";
import { programOf } from "../../fixtures/misleading/program.ts";
import { watchS3 } from "../../fixtures/s3-watcher.ts";
import { PROTECTED } from "../../fixtures/systems/systems.ts";
import { test } from "../../fixtures/systems/test.ts";
import { toolPython } from "../../scripts/tools.ts";

const twin = (kind: string, which: string, uri = "{checkpoint_uri}") => [
  "python",
  join(CHECKOUT, "fixtures/resume-faults/objects.py"),
  kind,
  which,
  uri,
];

const profileIn = (folder: string) => ({
  AWS_PROFILE: "work",
  AWS_CONFIG_FILE: join(folder, "config"),
  AWS_SHARED_CREDENTIALS_FILE: join(folder, "credentials"),
});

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

test.for([
  ["pointer-first", "restart-failed"],
  ["deleted-first", "lost-work"],
  ["newest-trusted", "restart-failed"],
])("the broken S3 twin of %s gets %s, which replays", async ([kind = "", expected], { verify }) => {
  const { findings } = await verify({ command: twin(kind, "broken"), sealed: true });
  expect(findings.map(({ id }) => id)).toEqual([`${expected} after a kill during a save`]);
  const replayed = await execa(findings[0]?.replay ?? "", { shell: true, cwd: "/", reject: false, all: true });
  expect(replayed.all).toContain(`FAIL ${expected}: `);
});

test.for(PROTECTED)(
  "a program reads the user's bucket, uploads to it and prunes it, and the bucket is unchanged, %s",
  async (system, { spotcheck, session, upload, folder, stored }) => {
    const objects = { "data/rate": "0.02", "run/step-01/old": "precious" };
    const uri = await upload(await folder(objects));
    const [bucket, ...prefix] = uri.slice("s3://".length).split("/");
    const source = programOf({
      before: `import boto3\ns3, at = boto3.client("s3"), lambda key: dict(Bucket="${bucket}", Key="${prefix.join("/")}/" + key)\nassert s3.get_object(**at("data/rate"))["Body"].read() == b"0.02"`,
      after:
        's3.put_object(**at("data/rate"), Body=b"0.02", Metadata={"by": "sweep"}); s3.put_object(**at("model"), Body=b"new"); s3.delete_object(**at("run/step-01/old"))',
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
    command: [process.execPath, "train.mjs", "{checkpoint_uri}"],
    sealed: true,
  });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ description }) => description).join()).toMatch(
    /completed multipart upload of .*the copy to /,
  );
});

/** Runs its arguments where only loopback is up, so that a client which is not steered reaches nothing. */
const LOOPBACK_ONLY = `
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
os.execv(sys.argv[1], sys.argv[1:])`;

/** For each client, how it writes `body` to `key`, and reads it back. */
const CLIENTS = {
  pyarrow_from_uri: `
    system, path = pyarrow.fs.FileSystem.from_uri(f"s3://{bucket}/{key}")
    with system.open_output_stream(path) as file: file.write(body)
    return system.open_input_file(path).read()`,
  s3torchconnector: `
    client = MountpointS3Client(region="us-east-1", max_attempts=1)
    file = client.put_object(bucket, key); file.write(body); file.close()
    return b"".join(client.get_object(bucket, key))`,
  pyarrow_made_by_hand: `
    system = S3FileSystem(region="eu-west-1")
    assert isinstance(pickle.loads(pickle.dumps(system)), S3FileSystem)
    with system.open_output_stream(f"{bucket}/{key}") as file: file.write(body)
    return system.open_input_file(f"{bucket}/{key}").read()`,
  tensorstore_by_url: `
    ts.KvStore.open(f"s3://{bucket}/").result()[key] = body
    spec = {"driver": "json", "kvstore": {"driver": "s3", "bucket": bucket, "path": key + ".json"}}
    assert ts.open(ts.Spec(spec)).result().kvstore.read("absent").result().state == "missing"
    return ts.KvStore.open({"driver": "s3", "bucket": bucket}).result()[key]`,
  boto3_crt: `
    config, back = TransferConfig(preferred_transfer_client="crt"), io.BytesIO()
    s3.upload_fileobj(io.BytesIO(body), bucket, key, Config=config)
    s3.download_fileobj(bucket, key, back, Config=config)
    assert boto3.crt.CRT_S3_CLIENT
    return back.getvalue()`,
  boto3_told_of_aws: `
    client = boto3.client("s3", endpoint_url="https://s3.us-west-2.amazonaws.com")
    client.put_object(Bucket=bucket, Key=key, Body=body)
    return client.get_object(Bucket=bucket, Key=key)["Body"].read()`,
};

const USES_EACH_CLIENT = `
import io, pickle, sys
import boto3, pyarrow.fs, tensorstore as ts
from boto3.s3.transfer import TransferConfig
from pyarrow.fs import S3FileSystem
from s3torchconnectorclient._mountpoint_s3_client import MountpointS3Client
bucket, prefix = sys.argv[1][5:].split("/")
${Object.entries(CLIENTS)
  .map(([name, body]) => `def ${name}(key, body):${body}\n`)
  .join("")}
s3, sts = boto3.client("s3"), boto3.client("sts")
def stop(request, **_): raise LookupError(request.url)
sts.meta.events.register("before-send", stop)
try: sts.get_caller_identity()
except LookupError as url: assert ("amazonaws.com" in str(url)) == (sys.argv[2] == "all"), url
try: start = int(s3.get_object(Bucket=bucket, Key=prefix + "/step")["Body"].read())
except s3.exceptions.NoSuchKey: start = 0
for step in range(start + 1, 6):
    print(f"step={step} loss={1 / step}")
    if step == 2:
        for client in ${Object.keys(CLIENTS)}: assert client(f"{prefix}/{client.__name__}", b"saved") == b"saved"
    if step % 2 == 0: s3.put_object(Bucket=bucket, Key=prefix + "/step", Body=str(step))
`;

test.runIf(process.platform === "linux").for(["none", "all"])(
  "real clients write to the private S3, with --network %s",
  async (network, { folder }) => {
    const python = await toolPython("s3-clients");
    const cwd = await folder({ "train.py": USES_EACH_CLIENT });
    const sweep = [
      "verify",
      `--network=${network}`,
      "--json=report.json",
      "--no-probe",
      "--",
      python,
      "train.py",
      "{checkpoint_uri}",
      network,
    ];
    const env = { AWS_ACCESS_KEY_ID: "the-users", AWS_SECRET_ACCESS_KEY: "own-key", AWS_DEFAULT_REGION: "us-east-1" };
    const { exitCode, all } = await execa(
      "unshare",
      ["--map-root-user", "--net", python, "-c", LOOPBACK_ONLY, process.execPath, SPOTCHECK, ...sweep],
      // pyarrow spells a header as S3 takes it and as its model does not, so these calls are not recorded for that check.
      { cwd, env: { ...env, NODE_OPTIONS: "" }, all: true, reject: false },
    );
    expect(exitCode, all).toBe(0);
    const report = await readFile(join(cwd, "report.json"), "utf8");
    for (const client of Object.keys(CLIENTS)) expect(report).toContain(`s3://spotcheck-sweep/checkpoints/${client} `);
  },
);

test("tags and checksums go through a multipart copy, as the AWS CLI makes it, and outlast a kill", async ({
  verify,
  folder,
}) => {
  const cwd = await folder({
    "train.py": `
import sys, boto3
bucket, prefix = sys.argv[1][5:].split("/")
s3, at, start = boto3.client("s3"), lambda name: dict(Bucket=bucket, Key=f"{prefix}/{name}"), 0
if s3.list_objects_v2(Bucket=bucket, Prefix=prefix + "/state")["KeyCount"]:
    assert s3.head_object(**at("state"), ChecksumMode="ENABLED")["ChecksumSHA256"].endswith("-1")
    start = int(s3.get_object_tagging(**at("state"))["TagSet"][0]["Value"])
for step in range(start + 1, 6):
    print(f"step={step} loss={1 / step}")
    if step % 2: continue
    s3.put_object(**at("partial"), Body=str(step), Tagging=f"step={step}")
    [tag] = s3.get_object_tagging(**at("partial"))["TagSet"]
    upload = s3.create_multipart_upload(**at("state"), Tagging="{Key}={Value}".format(**tag), ChecksumAlgorithm="SHA256")
    upload = dict(at("state"), UploadId=upload["UploadId"])
    part = s3.upload_part_copy(**upload, PartNumber=1, CopySource=at("partial"))["CopyPartResult"]
    parts = [dict(PartNumber=1, ETag=part["ETag"], ChecksumSHA256=part["ChecksumSHA256"])]
    s3.complete_multipart_upload(**upload, MultipartUpload=dict(Parts=parts))
`,
  });
  expect(
    await verify({ cwd, command: ["python", "train.py", "{checkpoint_uri}"], sealed: true }),
  ).toSurviveEveryCrash();
});

test("a save that only a tag marks as finished is judged with that tag", async ({ verify, folder }) => {
  const cwd = await folder({
    "train.py": `
import sys, boto3
bucket, prefix = sys.argv[1][5:].split("/")
s3, at = boto3.client("s3"), lambda step: dict(Bucket=bucket, Key=f"{prefix}/step-{step}")
saved = [int(each["Key"][-1]) for each in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]
for step in range(max([0, *(step for step in saved if s3.get_object_tagging(**at(step))["TagSet"])]) + 1, 6):
    print(f"step={step} loss={1 / step}")
    if step % 2: continue
    s3.put_object(**at(step), Body=str(step))
    s3.put_object_tagging(**at(step), Tagging=dict(TagSet=[dict(Key="done", Value="yes")]))
`,
  });
  const report = await verify({ cwd, command: ["python", "train.py", "{checkpoint_uri}"], sealed: true });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ description }) => description).join()).toContain("after the tagging of");
});

test("a run needs no network for its keys or its region, and has no other service", async ({
  verify,
  session,
  upload,
  folder,
}) => {
  const [bucket, ...prefix] = (await upload(await folder({ rate: "0.02" }))).slice("s3://".length).split("/");
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL = "", AWS_REGION } = session.environment;
  const before = `
import boto3
for profile, region in (None, "${AWS_REGION}"), ("role", "eu-west-3"), ("single-sign-on", "eu-north-1"):
    aws = boto3.Session(profile_name=profile)
    assert (aws.region_name, aws.get_credentials().access_key) == (region, "SPOTCHECKPRIVATES3")
    assert aws.client("s3").get_object(Bucket="${bucket}", Key="${prefix.join("/")}/rate")["Body"].read() == b"0.02"
try: aws.client("sts").get_caller_identity(); sys.exit("STS answered")
except Exception as error: assert "--network all" in str(error), error`;
  const cwd = await folder({
    "train.py": programOf({ before }),
    credentials: `[work]\naws_access_key_id = ${AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}`,
    config: [
      `[profile work]\nregion = ${AWS_REGION}`,
      "[profile role]\nRegion = eu-west-3\nrole_arn = arn:aws:iam::123456789012:role/train\nsource_profile = work",
      "[profile single-sign-on]\nregion = eu-north-1\nsso_session = firm\nsso_account_id = 1\nsso_role_name = train",
    ].join("\n"),
  });
  const env = { ...profileIn(cwd), AWS_ENDPOINT_URL };
  const command = ["python", "train.py", "{checkpoint_dir}", "sound"];
  expect(await verify({ cwd, command, env })).toSurviveEveryCrash();
});

test("with --network all, other services answer where the user's profile says", async ({ verify, session, folder }) => {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL, AWS_REGION } = session.environment;
  const asked: string[] = [];
  const watched = await watchS3(session, (request) => {
    asked.push(request);
    return "pass";
  });
  const before = `
import boto3
assert os.environ["AWS_ENDPOINT_URL"] == os.environ["AWS_ENDPOINT_URL_S3"]
assert boto3.client("sts").get_caller_identity()["Account"]
assert boto3.client("sagemaker").list_training_jobs()["TrainingJobSummaries"] == []`;
  const cwd = await folder({
    "train.py": programOf({ before }),
    credentials: `[work]\naws_access_key_id = ${AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}`,
    config: [
      `[profile work]\nregion = ${AWS_REGION}\nendpoint_url = ${AWS_ENDPOINT_URL}\nservices = own`,
      `[services own]\nsts =\n  endpoint_url = ${watched.environment.AWS_ENDPOINT_URL_S3}`,
    ].join("\n"),
  });
  const command = ["python", "train.py", "{checkpoint_dir}", "sound"];
  expect(await verify({ cwd, command, env: profileIn(cwd), network: "all" })).toSurviveEveryCrash();
  expect(new Set(asked)).toEqual(new Set(["POST /"]));
});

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
