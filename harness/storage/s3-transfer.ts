import { type FileHandle, open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  GetObjectCommand,
  type GetObjectCommandInput,
  PutObjectCommand,
  type S3Client,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { eachSettled } from "../base/concurrency.ts";
import { hasCode, metadataOf } from "../base/errors.ts";
import { doubling, retrying } from "../base/retry.ts";
import { PART_BYTES, PARTS_AT_ONCE, type PartBuffers } from "./part-buffers.ts";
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

const MOST_PARTS = 10_000;

/** Moves files to and from S3 in parts. `npm run bench -- multipart` shows what `@aws-sdk/lib-storage` would cost. */
export class S3Transfer {
  constructor(
    private readonly client: S3Client,
    private readonly buffers: PartBuffers,
  ) {}

  async upload(path: string, address: Address): Promise<void> {
    const file = await open(path);
    try {
      const { size } = await file.stat();
      if (size > PART_BYTES) return await this.#uploadParts(file, size, address);
      const whole = { number: 1, start: 0, length: size };
      await this.#withBytes(file, whole, (Body) => this.client.send(new PutObjectCommand({ ...address, Body })));
    } finally {
      await file.close();
    }
  }

  async download(address: Address, { size, version }: StoredObject, path: string): Promise<void> {
    const file = await open(path, "w");
    try {
      await eachPart(size, ({ start, length }) =>
        this.buffers.lend(length, async (bytes) => {
          const Range = length === size ? undefined : `bytes=${start}-${start + length - 1}`;
          await retryingBody(() => this.#fill(bytes, { ...address, Range, IfMatch: version }));
          // One large write costs far less than one for each of the socket's small chunks.
          for (let done = 0; done < length; ) {
            const { bytesWritten } = await file.write(bytes, done, length - done, start + done);
            done += bytesWritten;
          }
        }),
      );
    } finally {
      await file.close();
    }
  }

  async #uploadParts(file: FileHandle, size: number, address: Address): Promise<void> {
    const { client } = this;
    const { UploadId } = await client.send(new CreateMultipartUploadCommand(address));
    const upload = { ...address, UploadId };
    try {
      const Parts = await eachPart(size, async (part) => {
        const { ETag } = await this.#withBytes(file, part, (Body) =>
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

  /** A part is sent from a buffer, because the SDK signs and retries those but not streams. */
  #withBytes<T>(file: FileHandle, { start, length }: Part, send: (bytes: Buffer) => Promise<T>): Promise<T> {
    return this.buffers.lend(length, async (bytes) => {
      const { bytesRead } = await file.read(bytes, 0, length, start);
      if (bytesRead < length) throw new Error("the file shrank while it was being read");
      return send(bytes);
    });
  }

  async #fill(bytes: Buffer, request: GetObjectCommandInput): Promise<void> {
    const answer = await this.client.send(new GetObjectCommand(request));
    const body = answer.Body as Readable;
    let filled = 0;
    body.on("data", (chunk: Buffer) => {
      filled += chunk.copy(bytes, filled);
    });
    await finished(body);
    if (filled < bytes.length) throw new Error(`only ${filled} of ${bytes.length} bytes arrived`);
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
  return eachSettled(parts, PARTS_AT_ONCE, transfer);
}
