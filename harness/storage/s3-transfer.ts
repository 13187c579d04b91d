import { type FileHandle, open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  GetObjectCommand,
  PutObjectCommand,
  type S3Client,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { eachSettled } from "../base/concurrency.ts";
import { hasCode, metadataOf } from "../base/errors.ts";
import { doubling, retrying } from "../base/retry.ts";
import type { StoredObject } from "./storage.ts";

interface Address {
  Bucket: string;
  Key: string;
}

interface Part {
  number: number;
  start: number;
  length: number;
}

const PART_BYTES = 8 * 2 ** 20;
const MOST_PARTS = 10_000;
const SMALL_BYTES = 2 ** 18;
// Shared by all transfers of the process, so memory depends neither on a file's size nor on how many there are.
const inFlight = pLimit(8);
const spareBuffers: Buffer[] = [];

export async function uploadFile(client: S3Client, path: string, address: Address): Promise<void> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    if (size > PART_BYTES) return await uploadParts(client, file, size, address);
    await withBytes(file, { number: 1, start: 0, length: size }, (Body) =>
      client.send(new PutObjectCommand({ ...address, Body })),
    );
  } finally {
    await file.close();
  }
}

async function uploadParts(client: S3Client, file: FileHandle, size: number, address: Address): Promise<void> {
  const upload = { ...address, UploadId: (await client.send(new CreateMultipartUploadCommand(address))).UploadId };
  try {
    const Parts = await eachPart(size, async (part) => {
      const { ETag } = await withBytes(file, part, (Body) =>
        client.send(new UploadPartCommand({ ...upload, PartNumber: part.number, Body })),
      );
      return { ETag, PartNumber: part.number };
    });
    await client.send(new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } }));
  } catch (error) {
    await client.send(new AbortMultipartUploadCommand(upload)).catch(() => {});
    throw error;
  }
}

export async function downloadFile(
  client: S3Client,
  address: Address,
  { size, version }: StoredObject,
  path: string,
): Promise<void> {
  const file = await open(path, "w");
  try {
    await eachPart(size, ({ start, length }) =>
      withBuffer(length, async (bytes) => {
        await retryingBody(async () => {
          const Range = length === size ? undefined : `bytes=${start}-${start + length - 1}`;
          const { Body } = await client.send(new GetObjectCommand({ ...address, Range, IfMatch: version }));
          let filled = 0;
          await finished(
            (Body as Readable).on("data", (chunk: Buffer) => {
              filled += chunk.copy(bytes, filled);
            }),
          );
          if (filled < length) throw new Error(`only ${filled} of ${length} bytes arrived`);
        });
        // One large write costs far less than one for each of the socket's small chunks.
        for (let done = 0; done < length; )
          done += (await file.write(bytes, done, length - done, start + done)).bytesWritten;
      }),
    );
  } finally {
    await file.close();
  }
}

/** The SDK retries a request, but not a body that breaks off after its headers arrived. */
export function retryingBody<T>(fetchBody: () => Promise<T>): Promise<T> {
  const brokeOff = (error: unknown) => !metadataOf(error) && hasCode(error, "ECONNRESET", "ETIMEDOUT", "TimeoutError");
  return retrying(fetchBody, { retries: 3, when: brokeOff, pauseMs: doubling(50) });
}

function eachPart<T>(size: number, transfer: (part: Part) => Promise<T>): Promise<T[]> {
  const partBytes = Math.max(PART_BYTES, Math.ceil(size / MOST_PARTS));
  const parts = Array.from({ length: Math.ceil(size / partBytes) }, (_, index) => {
    const start = index * partBytes;
    return { number: index + 1, start, length: Math.min(partBytes, size - start) };
  });
  return eachSettled(parts, inFlight.concurrency, transfer);
}

/** A part is sent from a buffer, because the SDK signs and retries those but not streams. */
function withBytes<T>(file: FileHandle, { start, length }: Part, send: (bytes: Buffer) => Promise<T>): Promise<T> {
  return withBuffer(length, async (bytes) => {
    const { bytesRead } = await file.read(bytes, 0, length, start);
    if (bytesRead < length) throw new Error("the file shrank while it was being read");
    return send(bytes);
  });
}

function withBuffer<T>(length: number, use: (bytes: Buffer) => Promise<T>): Promise<T> {
  if (length <= SMALL_BYTES) return use(Buffer.allocUnsafe(length));
  return inFlight(async () => {
    const spare = spareBuffers.pop();
    const buffer = spare && spare.length >= length ? spare : Buffer.allocUnsafeSlow(Math.max(length, PART_BYTES));
    const result = await use(buffer.subarray(0, length));
    // After a failure a socket may still be using the buffer, so only a success gives it back.
    spareBuffers.push(buffer);
    return result;
  });
}
