import type { Readable } from "node:stream";
import type * as Sdk from "@aws-sdk/client-s3";
import { hasCode, messageOf, metadataOf } from "../../base/errors.ts";
import { type Address, type Headers, inS3Order, pickHeaders } from "./call.ts";
import { failedDependency, noSuchKey, S3Error } from "./s3-error.ts";
import type { Tags } from "./tag-set.ts";
import { type CredentialSource, credentialsIn, locationIn } from "./upstream-settings.ts";

export interface Asker {
  /** What the program sent unsigned goes upstream unsigned. */
  isSigned: boolean;
  isPaying: boolean;
  signal: AbortSignal;
}

export interface ObjectVersion extends Address, Asker {
  versionId?: string | null;
}

export interface ObjectRead extends ObjectVersion {
  /** `range`, `if-match` and the like. Other headers are passed over. */
  conditions: Headers;
  wantsBody: boolean;
}

export interface ObjectReply {
  status: number;
  headers: Headers;
  body?: Readable;
}

export interface Listing extends Asker {
  bucket: string;
  prefix: string;
  delimiter: string;
  after: string;
}

/** A key, or without an `object` a common prefix. */
export interface Listed {
  name: string;
  object?: { size?: number; modified?: Date; etag?: string; storageClass?: string };
}

const OF_THE_OBJECT =
  /^(content-.*|etag|last-modified|accept-ranges|cache-control|expires|x-amz-(meta-.*|version-id|storage-class|checksum-.*|tagging-count|request-charged))$/;
/** The failures that credentials would not have changed. */
const ABOUT_THE_OBJECT = [304, 404, 412, 416];
const REMEDY = "If the program needs nothing from your S3, use --sealed.";

const dateIn = (header = ""): Date | undefined => (Number.isNaN(Date.parse(header)) ? undefined : new Date(header));

function asS3Error(error: unknown): S3Error {
  const status = metadataOf(error)?.httpStatusCode;
  if (status && status >= 300 && error instanceof Error) return new S3Error(status, error.name, error.message);
  return failedDependency("UpstreamUnreachable", `spotcheck could not reach your S3: ${messageOf(error)}. ${REMEDY}`);
}

/** The user's own S3, which can only be read. The SDK is loaded by the first read. */
export class Upstream {
  readonly #env: NodeJS.ProcessEnv;
  readonly #clients = new Map<string, Promise<Sdk.S3Client>>();
  #credentials?: Promise<CredentialSource>;
  /** Once the search has failed: it may have waited for a metadata service that is not there. */
  #lack?: S3Error;
  #hadCredentials = false;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = { ...env };
  }

  hasCredentials(): Promise<boolean> {
    return this.credentials().then(
      () => true,
      () => false,
    );
  }

  close(): void {
    for (const opening of this.#clients.values()) opening.then((client) => client.destroy()).catch(() => {});
    this.#clients.clear();
  }

  object(read: ObjectRead): Promise<ObjectReply> {
    const { conditions } = read;
    const input = {
      Bucket: read.bucket,
      Key: read.key,
      VersionId: read.versionId ?? undefined,
      Range: conditions.range,
      IfMatch: conditions["if-match"],
      IfNoneMatch: conditions["if-none-match"],
      IfModifiedSince: dateIn(conditions["if-modified-since"]),
      IfUnmodifiedSince: dateIn(conditions["if-unmodified-since"]),
    };
    return this.#ask(read, async (client, sdk, options) => {
      let reply: ObjectReply = { status: 200, headers: {} };
      // The SDK takes the headers apart, and the program wants them as they came.
      const keepHeaders =
        <Args extends { request: unknown }, Result extends { response: unknown }>(
          next: (args: Args) => Promise<Result>,
        ) =>
        async (args: Args) => {
          // Asked for in the input, the SDK would compute the checksum too, slowly. The program does that.
          Object.assign(
            (args.request as { headers: Headers }).headers,
            pickHeaders(conditions, /^x-amz-checksum-mode$/),
          );
          const result = await next(args);
          const { statusCode, headers } = result.response as { statusCode: number; headers: Headers };
          reply = { status: statusCode, headers: pickHeaders(headers, OF_THE_OBJECT) };
          return result;
        };
      if (read.wantsBody) {
        const get = new sdk.GetObjectCommand(input);
        get.middlewareStack.add(keepHeaders, { step: "build" });
        const { Body } = await client.send(get, options);
        return { ...reply, body: Body as Readable };
      }
      const head = new sdk.HeadObjectCommand(input);
      head.middlewareStack.add(keepHeaders, { step: "build" });
      await client.send(head, options);
      return reply;
    }).catch((error) => {
      throw hasCode(error, "NotFound") ? noSuchKey() : error;
    });
  }

  tags(wanted: ObjectVersion): Promise<Tags> {
    const input = { Bucket: wanted.bucket, Key: wanted.key, VersionId: wanted.versionId ?? undefined };
    return this.#ask(wanted, async (client, sdk, options) => {
      const { TagSet = [] } = await client.send(new sdk.GetObjectTaggingCommand(input), options);
      return TagSet.map(({ Key = "", Value = "" }) => [Key, Value]);
    });
  }

  /** In S3's order. Pages are fetched as they are needed. */
  async *list(listing: Listing, pageSize: number): AsyncGenerator<Listed> {
    let token: string | undefined;
    do {
      const input = {
        Bucket: listing.bucket,
        Prefix: listing.prefix,
        Delimiter: listing.delimiter || undefined,
        // Some servers refuse a start that lies before the prefix.
        StartAfter: listing.after && inS3Order(listing.after, listing.prefix) >= 0 ? listing.after : undefined,
        ContinuationToken: token,
        MaxKeys: pageSize,
      };
      const page = await this.#ask(listing, (client, sdk, options) =>
        client.send(new sdk.ListObjectsV2Command(input), options),
      );
      const objects = (page.Contents ?? []).map(({ Key = "", Size, LastModified, ETag, StorageClass }) => ({
        name: Key,
        object: { size: Size, modified: LastModified, etag: ETag, storageClass: StorageClass },
      }));
      const prefixes = (page.CommonPrefixes ?? []).map(({ Prefix = "" }) => ({ name: Prefix }));
      yield* [...objects, ...prefixes].sort((one, other) => inS3Order(one.name, other.name));
      token = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (token);
  }

  regionOf(asker: Asker & { bucket: string }): Promise<string> {
    return this.#ask(asker, async (client, sdk, options) => {
      const { BucketRegion } = await client.send(new sdk.HeadBucketCommand({ Bucket: asker.bucket }), options);
      return BucketRegion ?? client.config.region();
    }).catch((error) => {
      throw hasCode(error, "NotFound") ? new S3Error(404, "NoSuchBucket", "The bucket does not exist.") : error;
    });
  }

  /** Each bucket's name, and when it was made. */
  buckets(asker: Asker): Promise<Map<string, Date | undefined>> {
    return this.#ask(asker, async (client, sdk, options) => {
      const { Buckets = [] } = await client.send(new sdk.ListBucketsCommand({}), options);
      return new Map(Buckets.map(({ Name = "", CreationDate }) => [Name, CreationDate]));
    });
  }

  async credentials(): ReturnType<CredentialSource> {
    this.#credentials ??= credentialsIn(this.#env);
    return (await this.#credentials)();
  }

  /** Why a signed request cannot be made, if it cannot. */
  async #whyUnsigned(): Promise<S3Error | undefined> {
    if (this.#lack) return this.#lack;
    try {
      await this.credentials();
      this.#hadCredentials = true;
      return undefined;
    } catch (error) {
      const message = `spotcheck has no AWS credentials to read your S3 with: ${messageOf(error)}. ${REMEDY}`;
      const lack = failedDependency("UpstreamCredentialsMissing", message);
      if (!this.#hadCredentials) this.#lack = lack;
      return lack;
    }
  }

  async #ask<Answer>(
    asker: Asker,
    send: (client: Sdk.S3Client, sdk: typeof Sdk, options: { abortSignal: AbortSignal }) => Promise<Answer>,
  ): Promise<Answer> {
    // With made-up keys a client signs what it would else have sent unsigned, as to a public bucket.
    const lack = asker.isSigned ? await this.#whyUnsigned() : undefined;
    const manner = { isSigned: asker.isSigned && !lack, isPaying: asker.isPaying };
    const kind = JSON.stringify(manner);
    const client = this.#clients.get(kind) ?? this.#connect(manner);
    this.#clients.set(kind, client);
    try {
      return await send(await client, await import("@aws-sdk/client-s3"), { abortSignal: asker.signal });
    } catch (error) {
      const failure = asS3Error(error);
      throw lack && !ABOUT_THE_OBJECT.includes(failure.status) ? lack : failure;
    }
  }

  async #connect({ isSigned, isPaying }: Omit<Asker, "signal">): Promise<Sdk.S3Client> {
    const { S3Client } = await import("@aws-sdk/client-s3");
    const { clientConfig } = await import("../s3-client.ts");
    const location = await locationIn(this.#env);
    // Each body that a program holds open takes a socket, so a limit would let one run stall the others.
    const agent = { maxSockets: Infinity };
    const client = new S3Client({
      ...clientConfig(location),
      ignoreConfiguredEndpointUrls: true,
      forcePathStyle: Boolean(location.endpoint),
      followRegionRedirects: true,
      responseChecksumValidation: "WHEN_REQUIRED",
      maxAttempts: 2,
      requestHandler: { connectionTimeout: 4000, socketTimeout: 60_000, httpAgent: agent, httpsAgent: agent },
      credentials: isSigned ? () => this.credentials() : { accessKeyId: "unused", secretAccessKey: "unused" },
      ...(!isSigned && { signer: { sign: async (request) => request } }),
    });
    client.middlewareStack.add(
      (next) => (args) => {
        const { method, headers } = args.request as { method: string; headers: Headers };
        if (method !== "GET" && method !== "HEAD") throw new Error(`a ${method} is never sent to it`);
        // Not every call has a parameter for it.
        if (isPaying) headers["x-amz-request-payer"] = "requester";
        return next(args);
      },
      { step: "build" },
    );
    return client;
  }
}
