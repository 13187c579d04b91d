import type { Headers } from "./call.ts";
import { S3Error } from "./s3-error.ts";

export type Tags = [key: string, value: string][];

/** An object keeps its tags as a put gives them, so they are recorded and restored with its other headers. */
const HEADER = "x-amz-tagging";
const COUNT = "x-amz-tagging-count";

const invalidTag = (message: string) => new S3Error(400, "InvalidTag", message);

export const tagsIn = (headers: Headers): Tags => [...new URLSearchParams(headers[HEADER])];

export function withTags({ [HEADER]: _tags, [COUNT]: _count, ...headers }: Headers, tags: Tags): Headers {
  if (tags.length > 10) throw new S3Error(400, "BadRequest", "An object can have no more than 10 tags.");
  if (new Map(tags).size < tags.length) throw invalidTag("No two tags of an object can have the same key.");
  if (tags.some(([key, value]) => !key || key.length > 128 || value.length > 256))
    throw invalidTag("A tag's key has 1 to 128 characters, and its value at most 256.");
  return tags.length > 0 ? { ...headers, [HEADER]: String(new URLSearchParams(tags)) } : headers;
}

/** A read tells only how many tags there are. */
export function withTagCount(headers: Headers): Headers {
  const { length } = tagsIn(headers);
  return { ...withTags(headers, []), ...(length > 0 && { [COUNT]: String(length) }) };
}

export const hasTags = (readHeaders: Headers): boolean => Number(readHeaders[COUNT]) > 0;
