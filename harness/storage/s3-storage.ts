import {
  DeleteObjectsCommand,
  GetObjectCommand,
  HeadObjectCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  type S3Client,
} from "@aws-sdk/client-s3";
import { hasCode, messageOf, metadataOf, StorageError } from "../base/errors.ts";
import { doubling, retrying } from "../base/retry.ts";
import { PartBuffers } from "./part-buffers.ts";
import { retryingBody, S3Transfer } from "./s3-transfer.ts";
import { listAll, type Storage, type StoredObject } from "./storage.ts";

const DELETE_BATCH = 1000;

// Without its length, the SDK takes empty text for a stream, and warns.
const bodyOf = (Body: string | Buffer) => ({ Body, ContentLength: Buffer.byteLength(Body) });

export class S3Storage implements Storage {
  readonly uri: string;
  readonly #prefix: string;
  readonly #transfer: S3Transfer;

  constructor(
    private readonly client: S3Client,
    private readonly bucket: string,
    folder: string,
    private readonly buffers = new PartBuffers(),
  ) {
    this.#transfer = new S3Transfer(client, buffers);
    const trimmed = folder.replace(/\/+$/, "");
    this.#prefix = trimmed && `${trimmed}/`;
    this.uri = `s3://${bucket}${trimmed && `/${trimmed}`}`;
  }

  at(folder: string): Storage {
    return new S3Storage(this.client, this.bucket, this.#prefix + folder, this.buffers);
  }

  async *list(prefix = ""): AsyncIterable<StoredObject> {
    try {
      for await (const page of paginateListObjectsV2(
        { client: this.client },
        { Bucket: this.bucket, Prefix: this.#prefix + prefix },
      )) {
        for (const { Key = "", Size = 0, ETag = "", LastModified } of page.Contents ?? []) {
          // The console makes "folders" as empty objects whose key ends in a slash.
          if (!Key.endsWith("/"))
            yield { key: Key.slice(this.#prefix.length), size: Size, version: ETag, modifiedAt: Number(LastModified) };
        }
      }
    } catch (error) {
      throw this.#failure("list", prefix, error);
    }
  }

  async stat(key: string): Promise<StoredObject | undefined> {
    try {
      const {
        ContentLength = 0,
        ETag = "",
        LastModified,
      } = await this.client.send(new HeadObjectCommand(this.#address(key)));
      return { key, size: ContentLength, version: ETag, modifiedAt: Number(LastModified) };
    } catch (error) {
      if (hasCode(error, "NotFound")) return undefined;
      throw this.#failure("read", key, error);
    }
  }

  async read(key: string): Promise<Buffer | undefined> {
    try {
      return await retryingBody(async () => {
        const { Body } = await this.client.send(new GetObjectCommand(this.#address(key)));
        return Buffer.from((await Body?.transformToByteArray()) ?? []);
      });
    } catch (error) {
      if (hasCode(error, "NoSuchKey")) return undefined;
      throw this.#failure("read", key, error);
    }
  }

  async write(key: string, content: string | Buffer): Promise<void> {
    await this.#on("write", key, this.client.send(new PutObjectCommand({ ...this.#address(key), ...bodyOf(content) })));
  }

  async create(key: string, content: string | Buffer): Promise<boolean> {
    const put = () =>
      this.client.send(new PutObjectCommand({ ...this.#address(key), ...bodyOf(content), IfNoneMatch: "*" }));
    try {
      await retrying(put, {
        retries: 4,
        when: (error) => hasCode(error, "ConditionalRequestConflict"),
        pauseMs: doubling(50),
      });
      return true;
    } catch (error) {
      if (!hasCode(error, "PreconditionFailed")) throw this.#failure("write", key, error);
      // After a lost reply the SDK sends the request again, and collides with its own first try.
      const retried = (metadataOf(error)?.attempts ?? 1) > 1;
      return retried && ((await this.read(key))?.equals(Buffer.from(content)) ?? false);
    }
  }

  upload(file: string, key: string): Promise<void> {
    return this.#on("write", key, this.#transfer.upload(file, this.#address(key)));
  }

  /** S3 answers a write only once it is durable. */
  async flush(): Promise<void> {}

  download(object: StoredObject, file: string): Promise<void> {
    return this.#on("read", object.key, this.#transfer.download(this.#address(object.key), object, file));
  }

  async deleteFolder(folder: string): Promise<void> {
    await this.delete((await listAll(this, folder && `${folder}/`)).map(({ key }) => key));
  }

  async delete(keys: readonly string[]): Promise<void> {
    for (let start = 0; start < keys.length; start += DELETE_BATCH) {
      const Objects = keys.slice(start, start + DELETE_BATCH).map((key) => ({ Key: this.#prefix + key }));
      const request = new DeleteObjectsCommand({ Bucket: this.bucket, Delete: { Objects, Quiet: true } });
      const [refused] = (await this.#on("delete", keys[start] ?? "", this.client.send(request))).Errors ?? [];
      if (refused)
        throw new StorageError(`Cannot delete s3://${this.bucket}/${refused.Key}: ${refused.Code}: ${refused.Message}`);
    }
  }

  #address(key: string) {
    return { Bucket: this.bucket, Key: this.#prefix + key };
  }

  #on<T>(verb: string, key: string, work: Promise<T>): Promise<T> {
    return work.catch((error) => Promise.reject(this.#failure(verb, key, error)));
  }

  #failure(verb: string, key: string, cause: unknown): StorageError {
    const status = metadataOf(cause)?.httpStatusCode;
    const answer = status ? `${(cause as Error).name} (HTTP ${status}): ` : "";
    return new StorageError(`Cannot ${verb} ${this.uri}/${key}: ${answer}${messageOf(cause)}`, { cause });
  }
}
