import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import parseRange from "range-parser";
import { unquoted } from "./bodies.ts";
import { type Call, type Headers, parseTarget, uriOf } from "./call.ts";
import { withoutChecksum } from "./checksums.ts";
import type { LayerObject, Overlay } from "./overlay.ts";
import {
  invalidArgument,
  noSuchKey,
  notImplemented,
  preconditionFailed,
  refuseDirectoryBucket,
  S3Error,
} from "./s3-error.ts";
import { type Tags, tagsIn, withTagCount } from "./tag-set.ts";
import type { ObjectRead, ObjectReply, ObjectVersion } from "./upstream.ts";

export function matchesEtag(condition: string, etag = ""): boolean {
  return condition.split(",").some((wanted) => wanted.trim() === "*" || unquoted(wanted) === unquoted(etag));
}

function checkConditions(conditions: Headers, etag: string | undefined, modified: string): void {
  const modifiedAt = Date.parse(modified);
  const ifMatch = conditions["if-match"];
  const ifNoneMatch = conditions["if-none-match"];
  const hasChanged = ifMatch
    ? !matchesEtag(ifMatch, etag)
    : modifiedAt > Date.parse(conditions["if-unmodified-since"] ?? "");
  if (hasChanged) throw preconditionFailed();
  const isKnown = ifNoneMatch
    ? matchesEtag(ifNoneMatch, etag)
    : modifiedAt <= Date.parse(conditions["if-modified-since"] ?? "");
  if (isKnown) throw new S3Error(304, "NotModified", "Not Modified");
}

/** Like S3, this ignores a malformed range, and a list of several. */
function rangeOf(header: string | undefined, size: number): { start: number; end: number } | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(header ?? "") ?? [];
  if (!first && !last) return undefined;
  if (first && last && Number(first) > Number(last)) return undefined;
  // range-parser refuses a suffix that is longer than the object, which means all of it.
  const ranges = parseRange(size, !first && Number(last) > size ? "bytes=0-" : `bytes=${first}-${last}`);
  if (typeof ranges !== "number") return ranges[0];
  throw new S3Error(416, "InvalidRange", "The requested range is not satisfiable.");
}

async function openLocal(object: LayerObject, { conditions, wantsBody }: ObjectRead): Promise<ObjectReply> {
  const { size, mtime } = await stat(object.file);
  checkConditions(conditions, object.headers.etag, mtime.toUTCString());
  const range = rangeOf(conditions.range, size);
  const isWhole = !range || (range.start === 0 && range.end === size - 1);
  // The C++ SDK, under pyarrow, sends it in lower case.
  const hasChecksum = isWhole && conditions["x-amz-checksum-mode"]?.toUpperCase() === "ENABLED";
  const headers = {
    ...withTagCount(hasChecksum ? object.headers : withoutChecksum(object.headers)),
    "accept-ranges": "bytes",
    "last-modified": mtime.toUTCString(),
    "content-length": String(range ? range.end - range.start + 1 : size),
    ...(range && { "content-range": `bytes ${range.start}-${range.end}/${size}` }),
  };
  return { status: range ? 206 : 200, headers, body: wantsBody ? createReadStream(object.file, range) : undefined };
}

function ownObject(overlay: Overlay, wanted: ObjectVersion): LayerObject | undefined {
  // The layer has no versions, so one that is named is upstream's.
  const own = wanted.versionId && wanted.versionId !== "null" ? undefined : overlay.objects.get(uriOf(wanted));
  if (own === "deleted") throw noSuchKey();
  return own;
}

export async function tagsOf(overlay: Overlay, wanted: ObjectVersion): Promise<Tags> {
  const own = ownObject(overlay, wanted);
  const tags = own ? tagsIn(own.headers) : await overlay.askUpstream(wanted.bucket, (from) => from.tags(wanted));
  if (!tags) throw noSuchKey();
  return tags;
}

export async function openObject(overlay: Overlay, read: ObjectRead): Promise<ObjectReply> {
  const uri = uriOf(read);
  const own = ownObject(overlay, read);
  const reply = await (own ? openLocal(own, read) : overlay.askUpstream(read.bucket, (from) => from.object(read)));
  if (!reply) throw noSuchKey();
  if (read.wantsBody) overlay.read.add(uri);
  if (read.wantsBody && !own) overlay.readUpstream.add(uri);
  return reply;
}

export function copySourceOf(call: Call): ObjectVersion {
  const { bucket, key, query } = parseTarget(call.headers["x-amz-copy-source"] ?? "");
  if (!bucket || !key) throw invalidArgument("The copy source must name a bucket and a key.");
  refuseDirectoryBucket(bucket);
  return { ...call, bucket, key, versionId: query.get("versionId") };
}

export async function openCopySource(overlay: Overlay, call: Call): Promise<{ headers: Headers; body: Readable }> {
  const ofSource = Object.entries(call.headers).filter(([name]) => name.startsWith("x-amz-copy-source-"));
  const conditions = Object.fromEntries(
    ofSource.map(([name, value]) => [name.replace("x-amz-copy-source-", ""), value]),
  );
  const read = {
    ...copySourceOf(call),
    conditions: { ...conditions, "x-amz-checksum-mode": "ENABLED" },
    wantsBody: true,
  };
  const { headers, body } = await openObject(overlay, read).catch((error) => {
    throw error instanceof S3Error && error.status === 304 ? preconditionFailed() : error;
  });
  if (!body) throw noSuchKey();
  // An error may come before the copy begins to read. Reading then throws it.
  return { headers, body: body.on("error", () => {}) };
}

/** GetObject and HeadObject. */
export async function getObject(overlay: Overlay, call: Call): Promise<void> {
  const { query, request, response } = call;
  // Every object counts as one part.
  if ((query.get("partNumber") ?? "1") !== "1") throw notImplemented("GetObject with a part number");
  const { status, headers, body } = await openObject(overlay, {
    ...call,
    conditions: call.headers,
    versionId: query.get("versionId"),
    wantsBody: request.method === "GET",
  });
  response.writeHead(status, headers);
  if (body) await pipeline(body, response);
  else response.end();
}
