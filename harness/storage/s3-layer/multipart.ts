import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { z } from "zod";
import { type Body, discard, etagOf, receiveBody, saveBody, unquoted } from "./bodies.ts";
import { type Call, countIn, element, replyEmpty, replyXml, uriOf } from "./call.ts";
import type { Overlay, Upload } from "./overlay.ts";
import { openCopySource } from "./reads.ts";
import { xmlBodyOf } from "./request-body.ts";
import { invalidArgument, S3Error } from "./s3-error.ts";
import { checksumsOf, commit, storedHeaders } from "./writes.ts";

const SMALLEST_PART = 5 * 1024 * 1024;
const MOST_PARTS = 10_000;

const idOf = (call: Call): string => call.query.get("uploadId") ?? "";
const addressElements = ({ bucket, key }: Call) => [element("Bucket", bucket), element("Key", key)];

function uploadOf(overlay: Overlay, call: Call): Upload {
  const upload = overlay.uploads.get(idOf(call));
  if (upload?.uri === uriOf(call)) return upload;
  throw new S3Error(404, "NoSuchUpload", "The upload does not exist. It may have been aborted or completed.");
}

async function endUpload(overlay: Overlay, call: Call, upload: Upload): Promise<void> {
  overlay.uploads.delete(idOf(call));
  await Promise.all([...upload.parts.values()].map(discard));
}

export function createUpload(overlay: Overlay, call: Call): void {
  const id = randomUUID();
  overlay.uploads.set(id, { uri: uriOf(call), headers: storedHeaders(call.headers), parts: new Map() });
  replyXml(call, "InitiateMultipartUploadResult", [...addressElements(call), element("UploadId", id)]);
}

async function addPart(overlay: Overlay, call: Call, save: () => Promise<Body>) {
  const { parts } = uploadOf(overlay, call);
  const number = countIn(call, "partNumber", 0);
  if (number < 1 || number > MOST_PARTS) throw invalidArgument(`The part number must be from 1 to ${MOST_PARTS}.`);
  const body = await save();
  const part = { file: body.file, size: body.size, etag: etagOf(body), modified: new Date() };
  const replaced = parts.get(number);
  parts.set(number, part);
  if (replaced) await discard(replaced);
  return part;
}

export async function uploadPart(overlay: Overlay, call: Call): Promise<void> {
  const { etag } = await addPart(overlay, call, () => receiveBody(overlay.folder, call));
  replyEmpty(call, 200, { ...checksumsOf(call), etag });
}

export async function copyPart(overlay: Overlay, call: Call): Promise<void> {
  const copy = async () => saveBody(overlay.folder, (await openCopySource(overlay, call)).body);
  const { etag, modified } = await addPart(overlay, call, copy);
  replyXml(call, "CopyPartResult", [element("ETag", etag), element("LastModified", modified.toISOString())]);
}

const completion = z.object({
  CompleteMultipartUpload: z.object({
    Part: z.array(z.object({ PartNumber: z.coerce.number().int(), ETag: z.string() })),
  }),
});

export async function completeUpload(overlay: Overlay, call: Call): Promise<void> {
  const named = (await xmlBodyOf(call, "Part", completion)).CompleteMultipartUpload.Part;
  const upload = uploadOf(overlay, call);
  const parts = named.map(({ PartNumber, ETag }, index) => {
    const part = upload.parts.get(PartNumber);
    if (!part || unquoted(part.etag) !== unquoted(ETag))
      throw new S3Error(400, "InvalidPart", `Part ${PartNumber} was not uploaded, or has another ETag.`);
    if (PartNumber <= (named[index - 1]?.PartNumber ?? 0))
      throw new S3Error(400, "InvalidPartOrder", "The parts must be listed in ascending order.");
    return part;
  });
  if (parts.slice(0, -1).some(({ size }) => size < SMALLEST_PART))
    throw new S3Error(400, "EntityTooSmall", "Every part but the last must hold at least 5 MiB.");
  async function* joined() {
    for (const { file } of parts) yield* createReadStream(file, { highWaterMark: 1024 * 1024 });
  }
  const { file } = await saveBody(overlay.folder, joined());
  const digests = parts.map((part) => unquoted(part.etag)).join("");
  const etag = `"${createHash("md5").update(digests, "hex").digest("hex")}-${parts.length}"`;
  await commit(overlay, call, { file, headers: { ...upload.headers, etag } }, "completing");
  await endUpload(overlay, call, upload);
  replyXml(call, "CompleteMultipartUploadResult", [
    element("Location", uriOf(call)),
    ...addressElements(call),
    element("ETag", etag),
  ]);
}

export async function abortUpload(overlay: Overlay, call: Call): Promise<void> {
  await endUpload(overlay, call, uploadOf(overlay, call));
  replyEmpty(call, 204);
}

export function listParts(overlay: Overlay, call: Call): void {
  const after = countIn(call, "part-number-marker", 0);
  const most = Math.min(countIn(call, "max-parts", 1000), 1000);
  const later = [...uploadOf(overlay, call).parts].filter(([number]) => number > after);
  const page = later.sort(([one], [other]) => one - other).slice(0, most);
  replyXml(call, "ListPartsResult", [
    ...addressElements(call),
    element("UploadId", idOf(call)),
    element("PartNumberMarker", after),
    element("NextPartNumberMarker", page.at(-1)?.[0]),
    element("MaxParts", most),
    element("IsTruncated", String(later.length > page.length)),
    ...page.map(([number, { etag, size, modified }]) =>
      element("Part", [
        element("PartNumber", number),
        element("LastModified", modified.toISOString()),
        element("ETag", etag),
        element("Size", size),
      ]),
    ),
  ]);
}
