import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import { STS } from "@aws-sdk/client-sts";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";
import { test as base } from "../../vitest/fixtures.ts";
import { layerVariables, withoutAws } from "./environment.ts";
import { openS3Layer, type S3LayerOptions } from "./layer.ts";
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
    seen.push(`${method} ${url.split("?")[0]} ${headers.authorization ? "signed" : "unsigned"} ${headers.host}`);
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
    for (const Key of REAL_KEYS) await real.putObject({ Bucket, Key, Body: `real ${Key}`, Metadata: { by: "user" } });
    const before = (await real.listObjectsV2({ Bucket })).Contents;
    await use(Bucket);
    expect((await real.listObjectsV2({ Bucket })).Contents).toEqual(before);
    for (const key of REAL_KEYS) expect(await text(real, Bucket, key)).toBe(`real ${key}`);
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
  await s3.putObjectTagging({ Bucket, Key: "data/2", Tagging: { TagSet: [] } });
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
  const env = { ...session.environment, ...layerVariables(layer.endpoint, session.environment, { isAlone: false }) };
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
  const { layer, s3 } = await open(scratch, env);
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
