import { createHash, type Hash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { appendFile } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { ApiError } from "./api-error.ts";

export const LAYER_ROUTE = "/_layers/";
export const PART_BYTES = 10 * 2 ** 20;
const SMALLEST_PART = 5 * 2 ** 20;

export interface Layer {
  /** Random, and so also the secret in the layer's download URL. */
  id: string;
  size: number;
}

interface Upload extends Layer {
  hash: Hash;
  lastPartBytes?: number;
  hasShortPart?: boolean;
}

/** The registry's blobs, on disk, and the uploads that bring them. */
export class LayerStore {
  readonly #uploads = new Map<string, Upload>();
  readonly #finished = new Map<string, Layer>();
  #folder?: string;

  begin(): string {
    const id = randomUUID();
    this.#uploads.set(id, { id, size: 0, hash: createHash("sha256") });
    return id;
  }

  async append(id: string, firstByte: number, lastByte: number, bytes: Buffer): Promise<void> {
    const upload = this.#upload(id);
    if (firstByte !== upload.size || lastByte !== firstByte + bytes.length - 1) {
      throw new ApiError("InvalidLayerPartException", "The part does not follow the last one received.", 400, {
        lastValidByteReceived: upload.size > 0 ? upload.size - 1 : undefined,
      });
    }
    upload.hasShortPart ||= (upload.lastPartBytes ?? Infinity) < SMALLEST_PART;
    upload.lastPartBytes = bytes.length;
    upload.size += bytes.length;
    upload.hash.update(bytes);
    await appendFile(this.#path(id), bytes);
  }

  finish(id: string, digest: string): Layer {
    const { size, hash, hasShortPart } = this.#upload(id);
    this.#uploads.delete(id);
    if (size === 0) throw new ApiError("EmptyUploadException", "The upload has no parts.");
    if (hasShortPart)
      throw new ApiError("LayerPartTooSmallException", "Every part but the last must be at least 5 MiB.");
    if (`sha256:${hash.digest("hex")}` !== digest)
      throw new ApiError("InvalidLayerException", `The uploaded bytes do not have the digest ${digest}.`);
    this.#finished.set(id, { id, size });
    return { id, size };
  }

  async serve(url: string, response: ServerResponse): Promise<void> {
    const layer = this.#finished.get(url.slice(LAYER_ROUTE.length));
    if (!layer) return void response.writeHead(403).end();
    await pipeline(createReadStream(this.#path(layer.id)), response.writeHead(200, { "content-length": layer.size }));
  }

  async close(): Promise<void> {
    if (this.#folder) await removeFolder(this.#folder);
  }

  #upload(id: string): Upload {
    const upload = this.#uploads.get(id);
    if (!upload) throw new ApiError("UploadNotFoundException", `There is no upload ${id}.`);
    return upload;
  }

  #path(id: string): string {
    this.#folder ??= scratchFolder("layers");
    return join(this.#folder, id);
  }
}
