import type { Readable } from "node:stream";
import type * as Sdk from "@aws-sdk/client-s3";
import { hasCode, messageOf, metadataOf } from "../../base/errors.ts";
import { type Address, type Headers, inS3Order, pickHeaders } from "./call.ts";
import { failedDependency, noSuchKey, S3Error } from "./s3-error.ts";
import { type CredentialSource, credentialsIn, locationIn } from "./upstream-settings.ts";

export interface Asker {
  /** What the program sent unsigned goes upstream unsigned. */
  isSigned: boolean;
  signal: AbortSignal;
}

export interface ObjectRead extends Address, Asker {
  /** `range`, `if-match` and the like. Other headers are passed over. */
  conditions: Headers;
  versionId?: string | null;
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
  /^(content-.*|etag|last-modified|accept-ranges|cache-control|expires|x-amz-(meta-.*|version-id|storage-class))$/;
const REMEDY = "If the program needs nothing from your S3, use --sealed.";

const dateIn = (header = ""): Date | undefined => (Number.isNaN(Date.parse(header)) ? undefined : new Date(header));

function asS3Error(error: unknown): S3Error {
  const status = metadataOf(error)?.httpStatusCode;
  if (status && status >= 300 && error instanceof Error) return new S3Error(status, error.name, error.message);
  return failedDependency("UpstreamUnreachable", `spotcheck could not reach your S3: ${messageOf(error)}. ${REMEDY}`);
}

/** The user's own S3, which can only be read. The SDK is loaded by the first read. */
export class Upstream {
  /** Where calls to other AWS services go, if the user named one endpoint for all. */
  readonly sharedEndpoint: string | undefined;
  readonly #env: NodeJS.ProcessEnv;
  readonly #clients = new Map<"signed" | "unsigned", Promise<Sdk.S3Client>>();
  #credentials?: Promise<CredentialSource>;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = { ...env };
    this.sharedEndpoint = env.AWS_ENDPOINT_URL || undefined;
  }

  hasCredentials(): Promise<boolean> {
    return this.#findCredentials().then(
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
      RequestPayer: conditions["x-amz-request-payer"] ? ("requester" as const) : undefined,
    };
    return this.#ask(read, async (client, sdk, options) => {
      let reply: ObjectReply = { status: 200, headers: {} };
      // The SDK takes the headers apart, and the program wants them as they came.
      const keepHeaders =
        <Args, Result extends { response: unknown }>(next: (args: Args) => Promise<Result>) =>
        async (args: Args) => {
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

  async #findCredentials(): ReturnType<CredentialSource> {
    this.#credentials ??= credentialsIn(this.#env);
    return (await this.#credentials)();
  }

  async #ask<Answer>(
    { isSigned, signal }: Asker,
    send: (client: Sdk.S3Client, sdk: typeof Sdk, options: { abortSignal: AbortSignal }) => Promise<Answer>,
  ): Promise<Answer> {
    if (isSigned)
      await this.#findCredentials().catch((error) => {
        const message = `spotcheck has no AWS credentials to read your S3 with: ${messageOf(error)}. ${REMEDY}`;
        throw failedDependency("UpstreamCredentialsMissing", message);
      });
    const kind = isSigned ? "signed" : "unsigned";
    const client = this.#clients.get(kind) ?? this.#connect(isSigned);
    this.#clients.set(kind, client);
    try {
      return await send(await client, await import("@aws-sdk/client-s3"), { abortSignal: signal });
    } catch (error) {
      throw asS3Error(error);
    }
  }

  async #connect(isSigned: boolean): Promise<Sdk.S3Client> {
    const { S3Client } = await import("@aws-sdk/client-s3");
    const { clientConfig } = await import("../s3-client.ts");
    const location = await locationIn(this.#env);
    // Each body that a program holds open takes a socket, so a limit would let one run stall the others.
    const agent = { maxSockets: Infinity };
    return new S3Client({
      ...clientConfig(location),
      ignoreConfiguredEndpointUrls: true,
      forcePathStyle: Boolean(location.endpoint),
      followRegionRedirects: true,
      responseChecksumValidation: "WHEN_REQUIRED",
      maxAttempts: 2,
      requestHandler: { connectionTimeout: 4000, socketTimeout: 60_000, httpAgent: agent, httpsAgent: agent },
      credentials: isSigned ? () => this.#findCredentials() : { accessKeyId: "unused", secretAccessKey: "unused" },
      ...(!isSigned && { signer: { sign: async (request) => request } }),
    });
  }
}
