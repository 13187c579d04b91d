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

const CHECKPOINTS = [
  { title: "one file of 2 GiB", files: 1, chunks: 32, chunkBytes: 2 ** 26 },
  { title: "5,000 files of 4 KiB", files: 5000, chunks: 1, chunkBytes: 4096 },
];

/** Moves checkpoints to and from MinIO, beside boto3's transfer manager. Each move is a process of its own. */
export async function transfer({ python, scratch }: Bench): Promise<void> {
  const { address, stop } = await startS3Server(readSettings(), toolCache);
  await s3Client({ ...address, region: "us-east-1" }).send(new CreateBucketCommand({ Bucket: "bench" }));
  const { accessKeyId, secretAccessKey } = address.credentials;
  const env = {
    AWS_ENDPOINT_URL: address.endpoint,
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_REGION: "us-east-1",
  };
  const [source, copy] = [join(scratch, "source"), join(scratch, "copy")];

  for (const { title, files, chunks, chunkBytes } of CHECKPOINTS) {
    await mkdir(source);
    for (let piece = 0; piece < files * chunks; piece++)
      await appendFile(join(source, `shard-${piece % files}`), randomBytes(chunkBytes));
    for (const direction of ["up", "down"]) {
      const move = async (program: string, script: string): Promise<{ seconds: number; megabytes: number }> => {
        // Each starts with nothing of the other's left to write out.
        await execa("sync");
        const { stdout } = await execa(
          program,
          [peerFile(script), direction, direction === "up" ? source : copy, `s3://bench/${script}-${files}`],
          { env },
        );
        await rm(copy, { recursive: true, force: true });
        return JSON.parse(stdout);
      };
      const [ours, theirs] = [
        await move(process.execPath, "own-transfer.mjs"),
        await move(python, "boto3_transfer.py"),
      ];
      const cost = ({ seconds, megabytes }: typeof ours) => `${seconds.toFixed(1)} s, ${Math.round(megabytes)} MB`;
      console.log(
        `${title}, ${direction}: spotcheck ${cost(ours)}; boto3 ${cost(theirs)}; ${(theirs.seconds / ours.seconds).toFixed(2)} times as fast`,
      );
    }
    await rm(source, { recursive: true });
  }
  await stop();
}
