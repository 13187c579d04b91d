import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf } from "../../base/errors.ts";
import { parseCall, replyError } from "./call.ts";
import { doorByProcess, doorByToken } from "./door.ts";
import { perform } from "./operations.ts";
import { isForOtherService, type OtherServices, passOn } from "./other-services.ts";
import { type LayerObject, Overlay, type OverlayOptions } from "./overlay.ts";
import { S3Error } from "./s3-error.ts";

export type { LayerObject, ObjectVerb } from "./overlay.ts";

export interface S3LayerOptions extends OverlayOptions {
  /** The pids of the run, who alone may use the gateway. */
  processes(): number[];
  /** Without them, calls to any service but S3 are refused. */
  otherServices?: OtherServices;
}

export interface S3Layer {
  endpoint: string;
  /** Live. A deleted object is marked as such where upstream may have it, and otherwise has no entry. */
  objects: ReadonlyMap<string, LayerObject | "deleted">;
  /** The URIs whose bodies were fetched or copied from. */
  read: ReadonlySet<string>;
  /** Those of them that came from upstream. */
  readUpstream: ReadonlySet<string>;
  /** Once this has settled, nothing more is written to the folder, and `onChange` is not called. */
  close(): Promise<void>;
}

/** A private S3 for one run. Reads fall through to the user's S3, and writes and deletes stay here. */
export async function openS3Layer(options: S3LayerOptions): Promise<S3Layer> {
  const overlay = new Overlay(options);
  const door = process.platform === "linux" ? doorByProcess(() => options.processes()) : doorByToken();

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const target = await door.admit(request);
    if (request.socket.destroyed) return;
    if (target === undefined)
      throw new S3Error(
        403,
        "AccessDenied",
        "This S3 belongs to one run of spotcheck, and answers only its processes.",
      );
    const call = parseCall(target, request, response);
    if (isForOtherService(call)) await passOn(call, target, options.otherServices);
    else await perform(overlay, call);
  }

  const inFlight = new Set<Promise<void>>();
  // No timeouts: the program may be paused at any point, for any time.
  const server = createServer({ requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 }, (request, response) => {
    const answering = answer(request, response)
      .catch((error) => {
        replyError(response, error instanceof S3Error ? error : new S3Error(500, "InternalError", messageOf(error)));
        // A client that is still sending would never get to read the error.
        request.resume();
      })
      .catch(() => void response.destroy())
      .finally(() => inFlight.delete(answering));
    inFlight.add(answering);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}${door.path}`,
    objects: overlay.objects,
    read: overlay.read,
    readUpstream: overlay.readUpstream,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await Promise.all([closed, ...inFlight]);
    },
  };
}
