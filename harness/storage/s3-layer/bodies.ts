import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Call } from "./call.ts";
import { type Algorithm, algorithmIn, base64Of, type Checksum, checkClaim, hasherOf } from "./checksums.ts";
import { bodyOf } from "./request-body.ts";
import { badDigest } from "./s3-error.ts";

export interface Body {
  file: string;
  size: number;
  md5: Buffer;
  checksum?: Checksum;
}

export const etagOf = ({ md5 }: Body): string => `"${md5.toString("hex")}"`;

export const unquoted = (etag: string): string => etag.trim().replaceAll('"', "");

export const discard = ({ file }: { file: string }): Promise<void> => rm(file, { force: true });

/** Streams into a new file, whose name owes nothing to any key. A failure leaves no file. */
export async function saveBody(folder: string, source: AsyncIterable<Buffer>, algorithm?: Algorithm): Promise<Body> {
  await mkdir(folder, { recursive: true });
  const file = join(folder, randomUUID());
  const hash = createHash("md5");
  const hasher = algorithm && (await hasherOf(algorithm));
  let size = 0;
  async function* measured() {
    for await (const chunk of source) {
      hash.update(chunk);
      hasher?.update(chunk);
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
  return { file, size, md5: hash.digest(), checksum: hasher && { algorithm, value: await base64Of(hasher) } };
}

/** Checks the body against the digests that came with it. One that came with none gets a checksum of the `usual` kind. */
export async function receiveBody(folder: string, call: Call, usual?: Algorithm): Promise<Body> {
  const body = await saveBody(folder, bodyOf(call), algorithmIn(call.headers) ?? usual);
  try {
    const claimed = call.headers["content-md5"];
    if (claimed && claimed !== body.md5.toString("base64")) throw badDigest("Content-MD5");
    checkClaim(call.headers, body.checksum);
    return body;
  } catch (error) {
    await discard(body);
    throw error;
  }
}
