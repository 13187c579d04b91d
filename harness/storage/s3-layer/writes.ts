import { stat } from "node:fs/promises";
import { z } from "zod";
import { ignoring } from "../../base/errors.ts";
import { discard, etagOf, receiveBody, saveBody } from "./bodies.ts";
import { type Call, element, type Headers, pickHeaders, replyEmpty, replyXml, uriOf } from "./call.ts";
import type { LayerObject, ObjectVerb, Overlay } from "./overlay.ts";
import { matchesEtag, openCopySource, openObject } from "./reads.ts";
import { xmlBodyOf } from "./request-body.ts";
import { noSuchKey, notImplemented, preconditionFailed } from "./s3-error.ts";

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

/** Some clients compare the checksum in the reply with the one that they sent. */
export const checksumsOf = ({ headers }: Call): Headers => pickHeaders(headers, /^x-amz-checksum-(crc|sha)/);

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
  const body = await receiveBody(overlay.folder, call);
  const etag = etagOf(body);
  await commit(overlay, call, { file: body.file, headers: { ...storedHeaders(call.headers), etag } }, "putting");
  replyEmpty(call, 200, { ...checksumsOf(call), etag });
}

export async function copyObject(overlay: Overlay, call: Call): Promise<void> {
  const source = await openCopySource(overlay, call);
  const body = await saveBody(overlay.folder, source.body);
  const etag = etagOf(body);
  const { mtime } = await stat(body.file);
  const headers = storedHeaders(call.headers["x-amz-metadata-directive"] === "REPLACE" ? call.headers : source.headers);
  await commit(overlay, call, { file: body.file, headers: { ...headers, etag } }, "copying");
  replyXml(call, "CopyObjectResult", [element("ETag", etag), element("LastModified", mtime.toISOString())]);
}

function refuseVersion(versionId: string | null | undefined): void {
  if (versionId && versionId !== "null") throw notImplemented("DeleteObject with a version");
}

export async function deleteObject(overlay: Overlay, call: Call): Promise<void> {
  refuseVersion(call.query.get("versionId"));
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
  for (const { VersionId } of objects) refuseVersion(VersionId);
  for (const { Key } of objects) overlay.delete({ bucket: call.bucket, key: Key });
  const deleted = objects.map(({ Key }) => element("Deleted", [element("Key", Key)]));
  replyXml(call, "DeleteResult", Quiet?.trim() === "true" ? [] : deleted);
}
