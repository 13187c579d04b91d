import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { InputError, messageOf } from "../base/errors.ts";

export type Location = { scheme: "file"; path: string } | { scheme: "s3"; bucket: string; key: string };

/** Reads `s3://bucket/key`, `file:///path` or a plain path. */
export function parseLocation(uri: string): Location {
  const scheme = /^([a-z][a-z0-9+.-]*):\/\//i.exec(uri)?.[1]?.toLowerCase();
  if (!uri.trim()) throw new InputError("The storage path is empty. Give a folder, a file:// URI or an s3:// URI.");
  if (scheme === undefined) return { scheme: "file", path: resolve(uri) };
  if (scheme === "s3") return { scheme, ...parseS3Uri(uri) };
  if (scheme !== "file")
    throw new InputError(`${uri} has the unknown scheme "${scheme}". Use s3://, file:// or a plain path.`);
  try {
    return { scheme, path: resolve(fileURLToPath(uri.replace(/[?#]/g, encodeURIComponent))) };
  } catch (error) {
    throw new InputError(`${uri} is not a valid file URI: ${messageOf(error)}. Write file:///absolute/path.`);
  }
}

// Not `new URL`: a key may hold `?`, `#`, `%` and `..`, all of which are plain text in S3.
export function parseS3Uri(uri: string): { bucket: string; key: string } {
  const [, bucket, key = ""] = /^s3:\/\/([^/]+)(?:\/(.*))?$/is.exec(uri) ?? [];
  if (!bucket) throw new InputError(`${uri} names no bucket. Write s3://bucket/prefix.`);
  return { bucket, key };
}

export const joinUri = (base: string, ...parts: string[]): string => [base.replace(/\/+$/, ""), ...parts].join("/");
