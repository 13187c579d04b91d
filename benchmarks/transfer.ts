import { randomBytes } from "node:crypto";
import { appendFile, mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { readSettings } from "../harness/model/settings.ts";
import { s3Client } from "../harness/storage/s3-client.ts";
import { startS3Server } from "../harness/storage/s3-server.ts";
import { toolCache } from "../scripts/tools.ts";
import { type Bench, peerFile } from "./measure.ts";

interface Checkpoint {
  title: string;
  files: number;
  chunks: number;
  chunkBytes: number;
}

interface Peer {
  name: string;
  program: string;
  script: string;
  args?: string[];
}

interface Cost {
  seconds: number;
  megabytes: number;
}

const ONE_LARGE_FILE = { title: "one file of 2 GiB", files: 1, chunks: 32, chunkBytes: 2 ** 26 };
const MANY_SMALL_FILES = { title: "5,000 files of 4 KiB", files: 5000, chunks: 1, chunkBytes: 4096 };
const SPOTCHECK = { name: "spotcheck", program: process.execPath, script: "own-transfer.mjs" };

/** Moves checkpoints to and from MinIO, beside boto3's transfer manager. */
export function transfer({ python, scratch }: Bench): Promise<void> {
  const boto3 = { name: "boto3", program: python, script: "boto3_transfer.py" };
  return compare([boto3], [ONE_LARGE_FILE, MANY_SMALL_FILES], ["up", "down"], scratch);
}

/** Uploads a large file to MinIO, beside the AWS SDK's own multipart upload. */
export function multipart({ scratch }: Bench): Promise<void> {
  const library = { name: "lib-storage", program: process.execPath, script: "lib-storage-upload.mjs" };
  const tuned = { ...library, name: "lib-storage, tuned", args: ["tuned"] };
  return compare([library, tuned], [ONE_LARGE_FILE], ["up"], scratch);
}

/** Each move is a process of its own. */
async function compare(peers: Peer[], checkpoints: Checkpoint[], directions: string[], scratch: string): Promise<void> {
  const { address, stop } = await startS3Server(readSettings(), toolCache);
  await s3Client({ ...address, region: "us-east-1" }).send(new CreateBucketCommand({ Bucket: "bench" }));
  const { accessKeyId, secretAccessKey } = address.credentials;
  const env = {
    AWS_ENDPOINT_URL: address.endpoint,
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_REGION: "us-east-1",
  };
  const source = join(scratch, "source");
  const copy = join(scratch, "copy");

  for (const { title, files, chunks, chunkBytes } of checkpoints) {
    await mkdir(source);
    for (let piece = 0; piece < files * chunks; piece++)
      await appendFile(join(source, `shard-${piece % files}`), randomBytes(chunkBytes));
    for (const direction of directions) {
      const move = async ({ program, script, args = [] }: Peer): Promise<Cost> => {
        // Each starts with nothing of the other's left to write out.
        await execa("sync");
        const folder = direction === "up" ? source : copy;
        const uri = `s3://bench/${script}-${files}`;
        const { stdout } = await execa(program, [peerFile(script), direction, folder, uri, ...args], { env });
        await rm(copy, { recursive: true, force: true });
        return JSON.parse(stdout);
      };
      const ours = await move(SPOTCHECK);
      for (const peer of peers) {
        const theirs = await move(peer);
        const speed = `${(theirs.seconds / ours.seconds).toFixed(2)} times as fast`;
        const memory = `${(ours.megabytes / theirs.megabytes).toFixed(2)} times the memory`;
        console.log(
          `${title}, ${direction}: spotcheck ${format(ours)}; ${peer.name} ${format(theirs)}; ${speed}, in ${memory}`,
        );
      }
    }
    await rm(source, { recursive: true });
  }
  await stop();
}

const format = ({ seconds, megabytes }: Cost) => `${seconds.toFixed(1)} s, ${Math.round(megabytes)} MB`;
