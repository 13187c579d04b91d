import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { crc32 } from "node:zlib";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import { STS } from "@aws-sdk/client-sts";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";
import { test as base } from "../../vitest/fixtures.ts";
import { layerVariables, withoutAws } from "./environment.ts";
import { openS3Layer, type S3LayerOptions } from "./layer.ts";
import { awsEndpointOf } from "./service-endpoints.ts";
import { Upstream } from "./upstream.ts";

const credentials = { accessKeyId: "made", secretAccessKey: "up" };
const clientOf = (endpoint: string) => ({ endpoint, credentials, region: "us-east-1" });
const REAL_KEYS = ["a b+ü", "data/1", "data/2", "old/1", "old/deep/2", "z"];

async function open(scratch: string, env?: NodeJS.ProcessEnv, options: Partial<S3LayerOptions> = {}) {
  const upstream = env && new Upstream(env);
  const changes: string[] = [];
  const pids = [process.pid];
  const layer = await openS3Layer({
    folder: join(scratch, "bodies"),
    initial: new Map(),
    upstream,
    privateBuckets: ["private"],
    processes: () => pids,
    onChange: (uri, verb) => changes.push(`${verb} ${uri.split("/").slice(3).join("/")}`),
    ...options,
  });
  onTestFinished(() => layer.close().finally(() => upstream?.close()));
  return { layer, changes, pids, s3: new S3(clientOf(layer.endpoint)) };
}

const text = async (s3: S3, Bucket: string, Key: string, Range?: string) =>
  (await s3.getObject({ Bucket, Key, Range })).Body?.transformToString();

const tags = async (s3: S3, Bucket: string, Key: string) =>
  Object.fromEntries((await s3.getObjectTagging({ Bucket, Key })).TagSet?.map(({ Key, Value }) => [Key, Value]) ?? []);

async function names(client: S3, Bucket: string, pageSize: number, Delimiter?: string) {
  const found: unknown[] = [];
  for await (const page of paginateListObjectsV2({ client, pageSize }, { Bucket, Delimiter })) {
    const keys = (page.Contents ?? []).map(({ Key }) => Key);
    found.push(...[...keys, ...(page.CommonPrefixes ?? []).map(({ Prefix }) => Prefix)].sort());
  }
  return found;
}

/** An upstream that refuses everything, and notes what it was asked. */
async function watcher() {
  const seen: string[] = [];
  const server = createServer(({ method, url = "", headers }, response) => {
    const manner = `${headers.authorization ? "signed" : "unsigned"}${headers["x-amz-request-payer"] ? ", paid" : ""}`;
    seen.push(`${method} ${url.split("?")[0]} ${manner} ${headers.host}`);
    const error = "<Error><Code>AccessDenied</Code><Message>Not yours</Message></Error>";
    response
      .writeHead(403)
      .end(headers.authorization?.includes("/sts/") ? `<ErrorResponse>${error}</ErrorResponse>` : error);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = { AWS_ENDPOINT_URL: `http://${host}`, AWS_ACCESS_KEY_ID: "real", AWS_SECRET_ACCESS_KEY: "key" };
  return { seen, server, host, env };
}

const test = base.extend<{ Bucket: string }>({
  /** A bucket of the user's, which every test must leave as it was. */
  async Bucket({ session }, use) {
    const Bucket = `real-${randomBytes(4).toString("hex")}`;
    const real = new S3({ ...clientOf(session.environment.AWS_ENDPOINT_URL_S3 ?? ""), ...keysIn(session.environment) });
    await real.createBucket({ Bucket });
    for (const Key of REAL_KEYS)
      await real.putObject({ Bucket, Key, Body: `real ${Key}`, Metadata: { by: "user" }, Tagging: "of=user" });
    const before = (await real.listObjectsV2({ Bucket })).Contents;
    await use(Bucket);
    expect((await real.listObjectsV2({ Bucket })).Contents).toEqual(before);
    for (const key of REAL_KEYS)
      expect([await text(real, Bucket, key), await tags(real, Bucket, key)]).toEqual([`real ${key}`, { of: "user" }]);
    expect((await real.listMultipartUploads({ Bucket })).Uploads ?? []).toEqual([]);
  },
});

function keysIn({ AWS_ACCESS_KEY_ID = "", AWS_SECRET_ACCESS_KEY = "", AWS_REGION = "" }: Record<string, string>) {
  return {
    region: AWS_REGION,
    credentials: { accessKeyId: AWS_ACCESS_KEY_ID, secretAccessKey: AWS_SECRET_ACCESS_KEY },
  };
}

test("reads fall through, and every change stays in the layer", async ({ session, scratch, Bucket }) => {
  const { s3, layer, changes } = await open(scratch, session.environment);
  expect(await text(s3, Bucket, "a b+ü", "bytes=0-3")).toBe("real");
  expect(existsSync(join(scratch, "bodies"))).toBe(false);
  await s3.putObject({ Bucket, Key: "z", Body: Readable.from(["mi", "ne"], { objectMode: false }), ContentLength: 4 });
  expect(await text(s3, Bucket, "z", "bytes=-99")).toBe("mine");
  await s3.copyObject({ Bucket, Key: "../copy", CopySource: `${Bucket}/data/1` });
  expect(await s3.headObject({ Bucket, Key: "../copy" })).toMatchObject({
    ContentLength: 11,
    Metadata: { by: "user" },
  });
  await s3.deleteObject({ Bucket, Key: "data/1" });
  await s3.deleteObjects({ Bucket, Delete: { Objects: [{ Key: "data/1" }, { Key: " 07&lt;\n" }] } });
  await expect(text(s3, Bucket, "data/1")).rejects.toMatchObject({ name: "NoSuchKey" });
  await expect(s3.deleteBucket({ Bucket })).rejects.toThrow("does not support DeleteBucket");
  expect(changes).toEqual(["putting z", "copying ../copy", "deleting data/1", "deleting  07&lt;\n"]);
  expect([...layer.readUpstream]).toEqual([`s3://${Bucket}/a b+ü`, `s3://${Bucket}/data/1`]);
  expect(layer.read).toContain(`s3://${Bucket}/z`);

  const restart = await open(scratch, session.environment, { initial: layer.objects });
  expect(await text(restart.s3, Bucket, "z")).toBe("mine");
});

test("of rival conditional writes, one wins", async ({ session, scratch, Bucket }) => {
  const { s3, changes } = await open(scratch, session.environment);
  const create = (Key: string) => s3.putObject({ Bucket, Key, Body: "x", IfNoneMatch: "*" });
  await Promise.allSettled(["lock", "lock", "lock", "z"].map(create));
  expect(changes).toEqual(["putting lock"]);
  const { ETag: IfMatch } = await s3.headObject({ Bucket, Key: "z" });
  const replace = () => s3.putObject({ Bucket, Key: "z", Body: "y", IfMatch });
  await replace();
  await expect(replace()).rejects.toMatchObject({ name: "PreconditionFailed" });
});

test("listings merge across pages, without what was deleted", async ({ session, scratch, Bucket }) => {
  const { s3 } = await open(scratch, session.environment);
  for (const Key of ["b", "data/15", "new/1", "new/2", "z"]) await s3.putObject({ Bucket, Key, Body: "x" });
  for (const Key of ["data/1", "old/1", "old/deep/2"]) await s3.deleteObject({ Bucket, Key });
  for (const size of [1, 2, 1000]) {
    expect(await names(s3, Bucket, size)).toEqual(["a b+ü", "b", "data/15", "data/2", "new/1", "new/2", "z"]);
    expect(await names(s3, Bucket, size, "/")).toEqual(["a b+ü", "b", "data/", "new/", "z"]);
  }
  for (const Key of ["😀", "\uff21"]) await s3.putObject({ Bucket: "private", Key, Body: "x" });
  expect(await names(s3, "private", 1)).toEqual(["\uff21", "😀"]);
  await expect(names(s3, "absent", 1)).rejects.toMatchObject({ name: "NoSuchBucket" });
  await s3.createBucket({ Bucket: "absent" });
  expect(await names(s3, "absent", 1)).toEqual([]);
});

const BOTO3 = `
import boto3, io, sys
s3, at = boto3.client("s3"), dict(Bucket=sys.argv[1])
big = bytes(range(256)) * 40_000
s3.upload_fileobj(io.BytesIO(big), at["Bucket"], "data/1")
at["Key"] = "joined"
upload = dict(at, UploadId=s3.create_multipart_upload(**at)["UploadId"])
for number, key in enumerate(["data/1", "a b+ü"], 1):
    s3.upload_part_copy(**upload, PartNumber=number, CopySource=dict(at, Key=key))
parts = [dict(PartNumber=p["PartNumber"], ETag=p["ETag"]) for p in s3.list_parts(**upload)["Parts"]]
s3.complete_multipart_upload(**upload, MultipartUpload=dict(Parts=parts))
back = io.BytesIO()
s3.download_fileobj(at["Bucket"], "joined", back)
assert back.getvalue() == big + "real a b+ü".encode()
s3.abort_multipart_upload(**at, UploadId=s3.create_multipart_upload(**at)["UploadId"])
s3.put_object(Bucket=at["Bucket"], Key="z", Body=b"")
pages = s3.get_paginator("list_objects").paginate(Bucket=at["Bucket"], Delimiter="/", PaginationConfig=dict(PageSize=1))
print(*pages.search("[Contents[].Key, CommonPrefixes[].Prefix][]"), sep=",")
`;

test("boto3 follows the variables, through multipart uploads", async ({ session, scratch, machine, Bucket }) => {
  const { layer, changes, pids } = await open(scratch, session.environment);
  const env = { ...session.environment, ...layerVariables(layer.endpoint, session.environment) };
  const program = execa(machine.python, ["-c", BOTO3, Bucket], { env });
  pids.push(program.pid ?? 0);
  expect((await program).stdout).toBe("a b+ü,data/,joined,old/,z");
  expect(changes).toEqual(["completing data/1", "completing joined", "putting z"]);
});

test.runIf(process.platform === "linux")("only the run's processes are answered", async ({ scratch }) => {
  const { layer, s3, pids } = await open(scratch);
  expect((await fetch(`${layer.endpoint.replace("127.0.0.1", "[::ffff:127.0.0.1]")}/any`)).status).toBe(200);
  pids[0] = process.ppid;
  await expect(s3.putObject({ Bucket: "any", Key: "k", Body: "x" })).rejects.toThrow("answers only its processes");
  expect(layer.objects.size).toBe(0);
});

test("a sealed run has empty buckets, and no other service", async ({ scratch }) => {
  const { layer, s3, changes } = await open(scratch);
  await s3.putObject({ Bucket: "any", Key: "k", Body: "x" });
  for (const Key of ["k", "k", "never"]) await s3.deleteObject({ Bucket: "any", Key });
  expect([changes, layer.objects.size]).toEqual([["putting k", "deleting k"], 0]);
  await expect(new STS(clientOf(layer.endpoint)).getCallerIdentity()).rejects.toThrow(/call to sts.*--sealed/);
  const sealed = withoutAws({ AWS_PROFILE: "p", AWS_SESSION_TOKEN: "t", AWS_ROLE_ARN: "r", AWS_REGION: "eu-west-1" });
  expect(Object.values(sealed).filter((value) => value?.length === 1)).toEqual([]);
});

test("other services are passed on, and no write to S3 is", async ({ scratch }) => {
  const { seen, host, env } = await watcher();
  const otherServices = { shared: env.AWS_ENDPOINT_URL, region: "us-east-1", credentials: () => Promise.reject() };
  const { layer, s3 } = await open(scratch, env, { otherServices });
  await s3.putObject({ Bucket: "b", Key: "k", Body: "x" });
  for (const query of ["", "?X-Amz-Credential=k/20260101/us-east-1/s3/aws4_request", "?AWSAccessKeyId=k&Signature=s"])
    expect((await fetch(`${layer.endpoint}/b/k${query}`, { method: "PUT", body: "x" })).status).toBe(200);
  await expect(text(s3, "b", "theirs")).rejects.toThrow("Not yours");
  expect((await fetch(`${layer.endpoint}/b/public`)).status).toBe(403);
  await expect(new STS(clientOf(layer.endpoint)).getCallerIdentity()).rejects.toThrow("Not yours");
  expect(seen).toEqual([
    `GET /b/theirs signed ${host}`,
    `GET /b/public unsigned ${host}`,
    `POST / signed ${new URL(layer.endpoint).host}`,
  ]);
});

test("an upstream that cannot be read says why, and is not retried", async ({ scratch }) => {
  const { server, env } = await watcher();
  server.close();
  const failure = (message: RegExp) => ({ message: expect.stringMatching(message), $metadata: { attempts: 1 } });
  const unreachable = await open(scratch, env);
  await expect(text(unreachable.s3, "b", "k")).rejects.toMatchObject(failure(/could not reach.*--sealed/));
  const keyless = await open(scratch, { ...withoutAws(env), AWS_PROFILE: "none" });
  await expect(text(keyless.s3, "b", "k")).rejects.toMatchObject(failure(/no AWS credentials.*--sealed/));
});

test("a body that is cut short makes no object", async ({ scratch }) => {
  const { layer } = await open(scratch);
  const headers = { "content-encoding": "aws-chunked" };
  for (const body of ["5\r\nab", "nonsense\r\n"])
    expect((await fetch(`${layer.endpoint}/b/k`, { method: "PUT", headers, body })).status).toBe(400);
  expect(layer.objects.size).toBe(0);
});

test("tags are put, read, copied and deleted, and the user's objects keep theirs", async ({
  session,
  scratch,
  Bucket,
}) => {
  const { s3, layer } = await open(scratch, session.environment);
  await s3.putObject({ Bucket, Key: "mine", Body: "x", Tagging: "a%20b=c%2Bd&empty=" });
  expect(await tags(s3, Bucket, "mine")).toEqual({ "a b": "c+d", empty: "" });
  expect((await s3.getObject({ Bucket, Key: "mine" })).TagCount).toBe(2);
  await s3.copyObject({ Bucket, Key: "kept", CopySource: `${Bucket}/z` });
  await s3.copyObject({
    Bucket,
    Key: "new",
    CopySource: `${Bucket}/mine`,
    TaggingDirective: "REPLACE",
    Tagging: "n=1",
  });
  await s3.putObjectTagging({ Bucket, Key: "mine", Tagging: { TagSet: [] } });
  await s3.deleteObjectTagging({ Bucket, Key: "data/2" });
  const { ETag, LastModified } = await s3.headObject({ Bucket, Key: "data/1" });
  const TagSet = [{ Key: "done", Value: "yes" }];
  await s3.putObjectTagging({ Bucket, Key: "data/1", Tagging: { TagSet } });
  expect(await s3.headObject({ Bucket, Key: "data/1" })).toMatchObject({
    ETag,
    LastModified,
    Metadata: { by: "user" },
  });

  const restart = await open(scratch, session.environment, { initial: layer.objects });
  const keys = ["z", "kept", "new", "mine", "data/2", "data/1"];
  expect(await Promise.all(keys.map((key) => tags(restart.s3, Bucket, key)))).toEqual([
    { of: "user" },
    { of: "user" },
    { n: "1" },
    {},
    {},
    { done: "yes" },
  ]);
  expect(await text(restart.s3, Bucket, "data/1")).toBe("real data/1");
  await expect(s3.putObjectTagging({ Bucket, Key: "no", Tagging: { TagSet } })).rejects.toMatchObject({
    name: "NoSuchKey",
  });
  const twice = s3.putObjectTagging({ Bucket, Key: "mine", Tagging: { TagSet: [...TagSet, ...TagSet] } });
  await expect(twice).rejects.toMatchObject({ name: "InvalidTag" });
});

// The CRCs' are their published check values.
test.for([
  ["CRC32", "cbf43926"],
  ["CRC32C", "e3069283"],
  ["CRC64NVME", "ae8b14860a799888"],
  ["SHA1", createHash("sha1").update("123456789").digest("hex")],
  ["SHA256", createHash("sha256").update("123456789").digest("hex")],
] as const)("a %s checksum is checked, copied and returned", async ([ChecksumAlgorithm, hex], { scratch }) => {
  const { s3, layer } = await open(scratch);
  const checksum = { [`Checksum${ChecksumAlgorithm}`]: Buffer.from(hex, "hex").toString("base64") };
  const at = { Bucket: "b", Key: "k" };
  await expect(s3.putObject({ ...at, Body: "12345678", ...checksum })).rejects.toMatchObject({ name: "BadDigest" });
  expect(layer.objects.size).toBe(0);
  const Body = Readable.from(["1234", "56789"], { objectMode: false });
  await s3.putObject({ ...at, Body, ContentLength: 9, ChecksumAlgorithm });
  expect((await s3.copyObject({ ...at, Key: "copy", CopySource: "b/k" })).CopyObjectResult).toMatchObject(checksum);
  const head = (more: object) => s3.headObject({ ...at, Key: "copy", ...more });
  expect(await head({ ChecksumMode: "ENABLED" })).toMatchObject({ ...checksum, ChecksumType: "FULL_OBJECT" });
  for (const more of [{}, { ChecksumMode: "ENABLED", Range: "bytes=1-" }])
    expect(await head(more)).not.toMatchObject(checksum);
});

test("a trailer's checksum is checked, and upstream's is passed on", async ({ session, scratch, Bucket }) => {
  const { s3, layer } = await open(scratch, session.environment);
  const headers = { "content-encoding": "aws-chunked", "x-amz-trailer": "x-amz-checksum-crc32" };
  const body = "1\r\nx\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n";
  expect(await (await fetch(`${layer.endpoint}/b/k`, { method: "PUT", headers, body })).text()).toContain("BadDigest");
  const { ChecksumCRC32 = "" } = await s3.headObject({ Bucket, Key: "z", ChecksumMode: "ENABLED" });
  expect(Buffer.from(ChecksumCRC32, "base64").readUInt32BE()).toBe(crc32("real z"));
});

test.for(["COMPOSITE", "FULL_OBJECT"] as const)(
  "a multipart upload gets the %s checksum that a real server gives it",
  async (ChecksumType, { session, scratch }) => {
    const at = { Bucket: await session.defaultBucket(), Key: "parts" };
    async function upload(s3: S3) {
      const { UploadId } = await s3.createMultipartUpload({ ...at, ChecksumAlgorithm: "CRC32", ChecksumType });
      const Parts = [];
      for (const [index, Body] of [Buffer.alloc(5 * 2 ** 20, 1), Buffer.from("end")].entries()) {
        const { ETag, ChecksumCRC32 } = await s3.uploadPart({ ...at, UploadId, PartNumber: index + 1, Body });
        Parts.push({ PartNumber: index + 1, ETag, ChecksumCRC32 });
      }
      const whole = { ...at, UploadId, ChecksumType, MultipartUpload: { Parts } };
      const wrong = { ChecksumCRC32: "AAAAAA==" };
      const wrongPart = { MultipartUpload: { Parts: Parts.map((part) => ({ ...part, ...wrong })) } };
      await expect(s3.completeMultipartUpload({ ...whole, ...wrongPart })).rejects.toMatchObject({
        name: "InvalidPart",
      });
      await expect(s3.completeMultipartUpload({ ...whole, ...wrong })).rejects.toThrow(/match/);
      await s3.completeMultipartUpload(whole);
      const { ETag, ChecksumCRC32 } = await s3.headObject({ ...at, ChecksumMode: "ENABLED" });
      return [ETag, ChecksumCRC32 ?? "missing"];
    }
    const real = new S3({ ...clientOf(session.environment.AWS_ENDPOINT_URL_S3 ?? ""), ...keysIn(session.environment) });
    expect(await upload((await open(scratch)).s3)).toEqual(await upload(real));
  },
);

test("a copy onto itself must change something", async ({ scratch }) => {
  const { s3, changes } = await open(scratch);
  const copy = { Bucket: "b", Key: "k", CopySource: "b/k" };
  await expect(s3.copyObject(copy)).rejects.toMatchObject({ name: "NoSuchKey" });
  await s3.putObject({ Bucket: "b", Key: "k", Body: "x" });
  await expect(s3.copyObject(copy)).rejects.toMatchObject({ name: "InvalidRequest" });
  await s3.copyObject({ ...copy, MetadataDirective: "REPLACE" });
  await s3.copyObject({ ...copy, StorageClass: "STANDARD_IA" });
  expect(changes).toEqual(["putting k", "copying k", "copying k"]);
});

test("times are whole seconds", async ({ session, scratch, Bucket }) => {
  const { s3 } = await open(scratch, session.environment);
  const at = { Bucket, Key: "k" };
  const copy = { ...at, CopySource: `${Bucket}/z` };
  const { UploadId } = await s3.createMultipartUpload(at);
  const dated = [
    (await s3.copyObject(copy)).CopyObjectResult,
    (await s3.uploadPartCopy({ ...copy, UploadId, PartNumber: 1 })).CopyPartResult,
    ...((await s3.listParts({ ...at, UploadId })).Parts ?? []),
    ...((await s3.listObjectsV2({ Bucket })).Contents ?? []),
  ];
  expect(dated.map((each) => each?.LastModified?.getMilliseconds())).toEqual(Array(4 + REAL_KEYS.length).fill(0));
});

test("a requester who pays does so in each call to upstream, and each is a read", async ({ scratch }) => {
  const { seen, host, env } = await watcher();
  const { s3 } = await open(scratch, env);
  const at = { Bucket: "b", Key: "k", RequestPayer: "requester" as const };
  for (const call of [
    () => s3.listObjectsV2(at),
    () => s3.getObjectTagging(at),
    () => s3.deleteObjectTagging({ ...at, Key: "unpaid" }),
    () => s3.copyObject({ ...at, CopySource: "b/source" }),
    () => s3.putObject({ ...at, Body: "x", IfNoneMatch: "*" }),
  ])
    await expect(call()).rejects.toMatchObject({ $metadata: { httpStatusCode: 403 } });
  expect(seen.map((line) => line.replace(` ${host}`, ""))).toEqual([
    "GET /b/ signed, paid",
    "GET /b/k signed, paid",
    "GET /b/unpaid signed",
    "GET /b/source signed, paid",
    "HEAD /b/k signed, paid",
  ]);
});

test("a directory bucket is refused by name", async ({ scratch }) => {
  const { s3 } = await open(scratch);
  const Bucket = "fast--use1-az4--x-s3";
  const refusal = /directory buckets.*fast--use1-az4--x-s3.*\{checkpoint_uri\}/;
  await expect(s3.putObject({ Bucket, Key: "k", Body: "x" })).rejects.toThrow(refusal);
  await expect(s3.copyObject({ Bucket: "b", Key: "k", CopySource: `${Bucket}/k` })).rejects.toThrow(refusal);
});

test("a user with no credentials still reads what is public", async ({ scratch }) => {
  const { seen, host, env } = await watcher();
  const { s3 } = await open(scratch, { ...withoutAws(env), AWS_PROFILE: "none" });
  await expect(text(s3, "b", "k")).rejects.toThrow("no AWS credentials");
  expect(seen).toEqual([`GET /b/k unsigned ${host}`]);
});

test("another service is refused unless it was opened, and is then signed for its own host", async ({
  session,
  scratch,
}) => {
  const { seen, host, env } = await watcher();
  const closed = new STS(clientOf((await open(scratch, env)).layer.endpoint));
  await expect(closed.getCallerIdentity()).rejects.toThrow(/call to sts.*--network all/);
  expect(seen).toEqual([]);

  const keys = keysIn(session.environment);
  async function identityAt(shared?: string) {
    const otherServices = { shared, region: keys.region, credentials: async () => keys.credentials };
    const { layer } = await open(scratch, env, { otherServices });
    return new STS({ endpoint: layer.endpoint, ...keys }).getCallerIdentity();
  }
  await expect(identityAt(env.AWS_ENDPOINT_URL)).rejects.toThrow("Not yours");
  expect(seen).toEqual([`POST / signed ${host}`]);
  // The local cloud checks signatures.
  expect((await identityAt(session.environment.AWS_ENDPOINT_URL)).Account).toMatch(/^\d{12}$/);
});

const HOSTS = `
import boto3, json, sys
found = []
for name in sys.argv[1:]:
    meta = boto3.client(name, "eu-west-1").meta
    for operation in meta.service_model.operation_names:
        path = meta.service_model.operation_model(operation).http["requestUri"]
        found.append([meta.service_model.signing_name, "eu-west-1", path, meta.endpoint_url])
print(json.dumps(found))
`;

test("the hosts of other services are those that botocore knows", async ({ machine }) => {
  const services =
    "sts iam ecr logs ssm secretsmanager dynamodb sqs sns sagemaker sagemaker-runtime sagemaker-metrics sagemaker-featurestore-runtime";
  const env = { ...withoutAws({}), AWS_ACCESS_KEY_ID: "made", AWS_SECRET_ACCESS_KEY: "up" };
  const { stdout } = await execa(machine.python, ["-c", HOSTS, ...services.split(" ")], { env, extendEnv: false });
  const calls: [string, string, string, string][] = JSON.parse(stdout);
  expect(calls.length).toBeGreaterThan(100);
  expect(calls.filter(([service, region, path, url]) => awsEndpointOf(service, region, path) !== url)).toEqual([]);
});
