import { once } from "node:events";
import { Agent, type IncomingMessage, request as plainRequest, type ServerResponse } from "node:http";
import { request as secureRequest } from "node:https";
import { pipeline, type Writable } from "node:stream";
import { HeadBucketCommand, type S3Client } from "@aws-sdk/client-s3";
import { systemClock, within } from "../../base/clock.ts";
import { hasCode, messageOf, metadataOf } from "../../base/errors.ts";
import { removeBucket } from "../../storage/remove-bucket.ts";
import { type Credentials, s3Client } from "../../storage/s3-client.ts";
import type { S3Address } from "../../storage/s3-server.ts";
import { ApiError, errorElement } from "./api-error.ts";
import type { MachineFaults } from "./machine-faults.ts";
import { authenticate, SESSION_TOKEN, scopeOf, signatureFor } from "./signature.ts";
import type { StorageFaults } from "./storage-faults.ts";

const INSUFFICIENT_STORAGE = 507;

/**
 * Puts the S3 server behind the cloud's own address and credentials. Bodies stream through, which is why this is
 * not an msw handler: those hold a whole body in memory.
 */
export class S3Gateway {
  /** The buckets whose creation was asked for through this gateway, with their regions. */
  readonly buckets = new Map<string, string>();
  /** Those of them that were not there before. S3 may also answer 200 for one that its owner has already. */
  readonly #made = new Set<string>();
  /** A client that goes round it. */
  readonly direct: S3Client;
  readonly #agent = new Agent({ keepAlive: true, timeout: 4000 });

  constructor(
    private readonly upstream: S3Address,
    private readonly credentials: Credentials,
    private readonly faults: StorageFaults,
    region: string,
    private readonly machineFaults: MachineFaults,
  ) {
    this.direct = s3Client({ ...upstream, region });
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      if (!this.upstream.ours || request.headers[SESSION_TOKEN]) await this.#signAgain(request);
      const fault = this.faults.strike(request);
      if (fault?.kind === "s3-failure")
        throw new ApiError("InternalError", "We encountered an internal error. Please try again.", 500);
      if (fault?.kind === "s3-throttle") throw new ApiError("SlowDown", "Please reduce your request rate.", 503);
      if (
        fault?.kind === "s3-stall" &&
        (await within(systemClock, (fault.seconds ?? 1) * 1000, once(response, "close")))
      )
        return;
      const bucket = bucketCreatedBy(request);
      const isNew = bucket && (this.upstream.ours || (await this.#lacks(bucket)));
      this.#forward(request, response, fault?.kind === "s3-cut", () => {
        if (bucket) this.buckets.set(bucket, scopeOf(request.headers.authorization)?.region ?? "");
        if (isNew) this.#made.add(bucket);
      });
    } catch (error) {
      refuse(request, response, error as ApiError);
    }
  }

  /** Removes the buckets that were made through it. */
  async close(): Promise<void> {
    this.#agent.destroy();
    await Promise.allSettled([...this.#made].map((bucket) => removeBucket(this.direct, bucket)));
    this.direct.destroy();
  }

  #lacks(Bucket: string): Promise<boolean> {
    return this.direct.send(new HeadBucketCommand({ Bucket })).then(
      () => false,
      (error) => metadataOf(error)?.httpStatusCode === 404,
    );
  }

  /**
   * A server of ours shares the cloud's credentials and checks them itself. Someone else's has its own, and neither
   * knows the tokens of `AssumeRole`.
   */
  async #signAgain(request: IncomingMessage): Promise<void> {
    const scope = await authenticate(request, this.credentials);
    delete request.headers[SESSION_TOKEN];
    request.headers.host = new URL(this.upstream.endpoint).host;
    request.headers.authorization = await signatureFor(request, this.upstream.credentials, scope);
  }

  #forward(request: IncomingMessage, response: ServerResponse, cut: boolean, onSuccess: () => void): void {
    const target = new URL(this.upstream.endpoint);
    const options = { method: request.method, path: request.url, headers: request.headers };
    const outgoing =
      target.protocol === "https:"
        ? secureRequest(target, options)
        : plainRequest(target, { ...options, agent: this.#agent });
    outgoing.on("response", (answer) => {
      if (answer.statusCode === 200) onSuccess();
      if (answer.statusCode === INSUFFICIENT_STORAGE) this.machineFaults.s3IsFull();
      // MinIO drops the connection after it has refused a conditional write, and does not say that it will.
      if (answer.statusCode === 412) outgoing.shouldKeepAlive = false;
      response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
      if (cut) return void passHalf(answer, response, () => response.destroy());
      pipeline(answer, response, () => {});
    });
    outgoing.on("error", (error) => {
      // A connection that is reset may only have been idle, or cut by a fault that was asked for.
      if (hasCode(error, "ECONNREFUSED", "EHOSTUNREACH", "ENETUNREACH", "ENOTFOUND"))
        this.machineFaults.s3IsDown(error);
      else this.machineFaults.checkError(error);
      if (response.headersSent) return void response.destroy();
      refuse(
        request,
        response,
        new ApiError(
          "ServiceUnavailable",
          `The S3 server at ${target.origin} does not answer: ${messageOf(error)}`,
          503,
        ),
      );
    });
    response.on("close", () => response.writableFinished || outgoing.destroy());
    if (cut && Number(request.headers["content-length"]) > 0) passHalf(request, outgoing, () => response.destroy());
    else request.pipe(outgoing);
  }
}

const bucketCreatedBy = ({ method, url = "" }: IncomingMessage) =>
  method === "PUT" ? /^\/([^/?]+)\/?$/.exec(url)?.[1] : undefined;

function refuse(request: IncomingMessage, response: ServerResponse, error: ApiError): void {
  request.unpipe().resume();
  response.writeHead(error.status, { "content-type": "application/xml" }).end(errorElement(error).text);
}

async function passHalf(from: IncomingMessage, to: Writable, drop: () => void): Promise<void> {
  let left = Math.floor(Number(from.headers["content-length"] ?? 0) / 2);
  try {
    for await (const chunk of from.iterator({ destroyOnReturn: false })) {
      await new Promise((written) => to.write(chunk.subarray(0, left), written));
      left -= chunk.length;
      if (left <= 0) break;
    }
  } catch {}
  drop();
}
