import { stat } from "node:fs/promises";
import { z } from "zod";
import { ignoring } from "../../base/errors.ts";
import { discard, etagOf, receiveBody, saveBody } from "./bodies.ts";
import { type Call, element, type Headers, pickHeaders, replyEmpty, replyXml, timeElement, uriOf } from "./call.ts";
import { algorithmIn, algorithmNamed, objectElementsOf, objectHeadersOf } from "./checksums.ts";
import type { LayerObject, ObjectVerb, Overlay } from "./overlay.ts";
import { copySourceOf, matchesEtag, openCopySource, openObject, tagsOf } from "./reads.ts";
import { xmlBodyOf } from "./request-body.ts";
import { invalidRequest, noSuchKey, notImplemented, preconditionFailed } from "./s3-error.ts";
import { hasTags, tagsIn, withTags } from "./tag-set.ts";

const STORED = /^(content-(type|encoding|language|disposition)|cache-control|expires|x-amz-meta-.*)$/;

/** Those of a request's headers that stay with the object. */
export function storedHeaders(headers: Headers): Headers {
  const { "content-encoding": encodings = "", ...stored } = pickHeaders(headers, STORED);
  const encoding = encodings.split(/\s*,\s*/).filter((name) => name && name !== "aws-chunked");
  return {
    "content-type": "binary/octet-stream",
    ...stored,
    ...(encoding.length > 0 && { "content-encoding": encoding.join(",") }),
  };
}

/** What a put, or the start of a multipart upload, gives the new object. */
export const givenHeaders = ({ headers }: Call): Headers => withTags(storedHeaders(headers), tagsIn(headers));

/** Makes the change if the call's `If-Match` and `If-None-Match` hold. */
async function changeIfAllowed(overlay: Overlay, call: Call, change: () => void): Promise<void> {
  const ifMatch = call.headers["if-match"];
  const ifNoneMatch = call.headers["if-none-match"];
  if (!ifMatch && !ifNoneMatch) return change();
  const found = await openObject(overlay, { ...call, conditions: {}, wantsBody: false }).catch(ignoring("NoSuchKey"));
  // Another write may have landed meanwhile. Nothing is awaited from here on, so one of two rivals wins.
  const own = overlay.objects.get(uriOf(call));
  const beneath = overlay.upstreamOf(call.bucket) && found;
  const current = own === "deleted" ? undefined : (own ?? beneath);
  if (ifMatch && !current) throw noSuchKey();
  if (ifMatch && !matchesEtag(ifMatch, current?.headers.etag)) throw preconditionFailed();
  if (ifNoneMatch && current && matchesEtag(ifNoneMatch, current.headers.etag)) throw preconditionFailed();
  change();
}

export async function commit(overlay: Overlay, call: Call, object: LayerObject, verb: ObjectVerb): Promise<void> {
  let isStored = false;
  try {
    await changeIfAllowed(overlay, call, () => {
      isStored = true;
      overlay.put(call, object, verb);
    });
  } finally {
    if (!isStored) await discard(object);
  }
}

export async function putObject(overlay: Overlay, call: Call): Promise<void> {
  if (call.headers["x-amz-write-offset-bytes"]) throw notImplemented("PutObject at an offset");
  const given = givenHeaders(call);
  const body = await receiveBody(overlay.folder, call);
  const digests = { ...objectHeadersOf(body.checksum), etag: etagOf(body) };
  await commit(overlay, call, { file: body.file, headers: { ...given, ...digests } }, "putting");
  replyEmpty(call, 200, digests);
}

const CHANGES_IN_PLACE =
  /^x-amz-(storage-class|website-redirect-location|server-side-encryption.*|checksum-algorithm)$/;

export async function copyObject(overlay: Overlay, call: Call): Promise<void> {
  const from = copySourceOf(call);
  const replaces = (what: string) => call.headers[`x-amz-${what}-directive`] === "REPLACE";
  const changes = replaces("metadata") || Object.keys(call.headers).some((name) => CHANGES_IN_PLACE.test(name));
  const source = await openCopySource(overlay, call);
  try {
    if (uriOf(from) === uriOf(call) && !from.versionId && !changes)
      throw invalidRequest(
        "This copy request is illegal because it is trying to copy an object to itself without changing the object's metadata, storage class, website redirect location or encryption attributes.",
      );
    const sourceTags = async () => (hasTags(source.headers) ? tagsOf(overlay, from) : []);
    const tags = replaces("tagging") ? tagsIn(call.headers) : await sourceTags();
    const headers = withTags(storedHeaders(replaces("metadata") ? call.headers : source.headers), tags);
    const algorithm = algorithmNamed(call.headers["x-amz-checksum-algorithm"]) ?? algorithmIn(source.headers);
    const body = await saveBody(overlay.folder, source.body, algorithm);
    const { file, checksum } = body;
    const etag = etagOf(body);
    const { mtime } = await stat(file);
    await commit(overlay, call, { file, headers: { ...headers, ...objectHeadersOf(checksum), etag } }, "copying");
    replyXml(call, "CopyObjectResult", [
      element("ETag", etag),
      timeElement("LastModified", mtime),
      ...objectElementsOf(checksum),
    ]);
  } finally {
    source.body.destroy();
  }
}

const DELETING_A_VERSION = "DeleteObject with a version";

export function refuseVersion(versionId: string | null | undefined, what: string): void {
  if (versionId && versionId !== "null") throw notImplemented(what);
}

export async function deleteObject(overlay: Overlay, call: Call): Promise<void> {
  refuseVersion(call.query.get("versionId"), DELETING_A_VERSION);
  await changeIfAllowed(overlay, call, () => overlay.delete(call));
  replyEmpty(call, 204);
}

const deletion = z.object({
  Delete: z.object({
    Object: z.array(z.object({ Key: z.string().min(1), VersionId: z.string().optional() })).max(1000),
    Quiet: z.string().optional(),
  }),
});

export async function deleteObjects(overlay: Overlay, call: Call): Promise<void> {
  const { Object: objects, Quiet } = (await xmlBodyOf(call, "Object", deletion)).Delete;
  for (const { VersionId } of objects) refuseVersion(VersionId, DELETING_A_VERSION);
  for (const { Key } of objects) overlay.delete({ bucket: call.bucket, key: Key });
  const deleted = objects.map(({ Key }) => element("Deleted", [element("Key", Key)]));
  replyXml(call, "DeleteResult", Quiet?.trim() === "true" ? [] : deleted);
}
