import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Call } from "./call.ts";
import { bodyOf } from "./request-body.ts";
import { S3Error } from "./s3-error.ts";

export interface Body {
  file: string;
  size: number;
  md5: Buffer;
}

export const etagOf = ({ md5 }: Body): string => `"${md5.toString("hex")}"`;

export const unquoted = (etag: string): string => etag.trim().replaceAll('"', "");

export const discard = ({ file }: { file: string }): Promise<void> => rm(file, { force: true });

/** Streams into a new file, whose name owes nothing to any key. A failure leaves no file. */
export async function saveBody(folder: string, source: AsyncIterable<Buffer>): Promise<Body> {
  await mkdir(folder, { recursive: true });
  const file = join(folder, randomUUID());
  const hash = createHash("md5");
  let size = 0;
  async function* measured() {
    for await (const chunk of source) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
  }
  try {
    await pipeline(measured, createWriteStream(file));
  } catch (error) {
    await discard({ file });
    throw error;
  }
  return { file, size, md5: hash.digest() };
}

export async function receiveBody(folder: string, call: Call): Promise<Body> {
  const body = await saveBody(folder, bodyOf(call));
  const claimed = call.headers["content-md5"];
  if (!claimed || claimed === body.md5.toString("base64")) return body;
  await discard(body);
  throw new S3Error(400, "BadDigest", "The Content-MD5 that you specified does not match what was received.");
}
