import type { S3Client } from "@aws-sdk/client-s3";
import { FileStorage } from "./file-storage.ts";
import { parseLocation } from "./locations.ts";
import type { PartBuffers } from "./part-buffers.ts";
import type { Storage } from "./storage.ts";

/**
 * The S3 SDK takes a moment to load, so it is loaded only for an `s3://` URI. A caller that opens many storages gives
 * them the same `buffers`, which bounds their memory together.
 */
export async function openStorage(
  uri: string,
  s3: () => S3Client | Promise<S3Client>,
  buffers?: PartBuffers,
): Promise<Storage> {
  const location = parseLocation(uri);
  if (location.scheme === "file") return new FileStorage(location.path);
  const { S3Storage } = await import("./s3-storage.ts");
  return new S3Storage(await s3(), location.bucket, location.key, buffers);
}
