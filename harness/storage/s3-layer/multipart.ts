import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { z } from "zod";
import { type Body, discard, etagOf, receiveBody, saveBody, unquoted } from "./bodies.ts";
import { type Call, countIn, element, replyEmpty, replyXml, timeElement, uriOf } from "./call.ts";
import {
  algorithmIn,
  algorithmNamed,
  checkClaim,
  compositeOf,
  elementNameOf,
  objectElementsOf,
  objectHeadersOf,
  partElementsOf,
  partHeadersOf,
} from "./checksums.ts";
import type { Overlay, Part, Upload } from "./overlay.ts";
import { openCopySource } from "./reads.ts";
import { xmlBodyOf } from "./request-body.ts";
import { badDigest, invalidArgument, invalidRequest, S3Error } from "./s3-error.ts";
import { commit, givenHeaders } from "./writes.ts";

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
  const algorithm = algorithmNamed(call.headers["x-amz-checksum-algorithm"]);
  const type = call.headers["x-amz-checksum-type"] ?? (algorithm === "crc64nvme" ? "FULL_OBJECT" : "COMPOSITE");
  const isComposite = type === "COMPOSITE";
  if (algorithm && (isComposite ? algorithm === "crc64nvme" : !algorithm.startsWith("crc")))
    throw invalidRequest(`The ${type} checksum type cannot be used with the ${algorithm} checksum algorithm.`);
  overlay.uploads.set(id, { uri: uriOf(call), headers: givenHeaders(call), algorithm, isComposite, parts: new Map() });
  if (algorithm)
    call.response.setHeader("x-amz-checksum-algorithm", algorithm.toUpperCase()).setHeader("x-amz-checksum-type", type);
  replyXml(call, "InitiateMultipartUploadResult", [...addressElements(call), element("UploadId", id)]);
}

async function addPart(overlay: Overlay, call: Call, save: (upload: Upload) => Promise<Body>): Promise<Part> {
  const upload = uploadOf(overlay, call);
  const { parts } = upload;
  const number = countIn(call, "partNumber", 0);
  if (number < 1 || number > MOST_PARTS) throw invalidArgument(`The part number must be from 1 to ${MOST_PARTS}.`);
  const body = await save(upload);
  const part = { file: body.file, size: body.size, etag: etagOf(body), modified: new Date(), checksum: body.checksum };
  const replaced = parts.get(number);
  parts.set(number, part);
  if (replaced) await discard(replaced);
  return part;
}

export async function uploadPart(overlay: Overlay, call: Call): Promise<void> {
  const { etag, checksum } = await addPart(overlay, call, ({ algorithm }) => {
    const sent = algorithmIn(call.headers);
    if (algorithm && sent && sent !== algorithm)
      throw invalidRequest(`The upload was created with a ${algorithm} checksum, and this part has a ${sent} one.`);
    return receiveBody(overlay.folder, call, algorithm);
  });
  replyEmpty(call, 200, { ...partHeadersOf(checksum), etag });
}

export async function copyPart(overlay: Overlay, call: Call): Promise<void> {
  const { etag, modified, checksum } = await addPart(overlay, call, async ({ algorithm }) =>
    saveBody(overlay.folder, (await openCopySource(overlay, call)).body, algorithm),
  );
  replyXml(call, "CopyPartResult", [
    element("ETag", etag),
    timeElement("LastModified", modified),
    ...partElementsOf(checksum),
  ]);
}

const namedPart = z.looseObject({ PartNumber: z.coerce.number().int(), ETag: z.string() });
const completion = z.object({ CompleteMultipartUpload: z.object({ Part: z.array(namedPart) }) });

function partsNamed(upload: Upload, named: z.infer<typeof namedPart>[]): Part[] {
  const parts = named.map(({ PartNumber, ETag, ...checksums }, index) => {
    const part = upload.parts.get(PartNumber);
    const claimed = part?.checksum && checksums[elementNameOf(part.checksum.algorithm)];
    if (!part || unquoted(part.etag) !== unquoted(ETag) || (claimed && claimed !== part.checksum?.value))
      throw new S3Error(400, "InvalidPart", `Part ${PartNumber} was not uploaded, or has another ETag or checksum.`);
    if (upload.algorithm && upload.isComposite && !claimed)
      throw invalidRequest(
        `The upload was created with a ${upload.algorithm} checksum, so completing it takes that of each part. Part ${PartNumber} has none.`,
      );
    if (PartNumber <= (named[index - 1]?.PartNumber ?? 0))
      throw new S3Error(400, "InvalidPartOrder", "The parts must be listed in ascending order.");
    return part;
  });
  if (parts.slice(0, -1).some(({ size }) => size < SMALLEST_PART))
    throw new S3Error(400, "EntityTooSmall", "Every part but the last must hold at least 5 MiB.");
  return parts;
}

/** The parts as one body, which is checked against what the call says of the whole. */
async function join(overlay: Overlay, { headers }: Call, upload: Upload, parts: Part[]): Promise<Body> {
  const size = parts.reduce((sum, part) => sum + part.size, 0);
  if (Number(headers["x-amz-mp-object-size"] ?? size) !== size)
    throw invalidRequest(`The parts hold ${size} bytes, which is not the object size that you specified.`);
  const type = upload.isComposite ? "COMPOSITE" : "FULL_OBJECT";
  if (upload.algorithm && (headers["x-amz-checksum-type"] ?? type) !== type) throw badDigest("checksum type");
  const composite = upload.algorithm && upload.isComposite ? await compositeOf(upload.algorithm, parts) : undefined;
  async function* joined() {
    for (const { file } of parts) yield* createReadStream(file, { highWaterMark: 1024 * 1024 });
  }
  const body = await saveBody(overlay.folder, joined(), composite ? undefined : upload.algorithm);
  const checksum = composite ?? body.checksum;
  try {
    checkClaim(headers, checksum);
  } catch (error) {
    await discard(body);
    throw error;
  }
  return { ...body, checksum };
}

export async function completeUpload(overlay: Overlay, call: Call): Promise<void> {
  const named = (await xmlBodyOf(call, "Part", completion)).CompleteMultipartUpload.Part;
  const upload = uploadOf(overlay, call);
  const parts = partsNamed(upload, named);
  const { file, checksum } = await join(overlay, call, upload, parts);
  const digests = parts.map((part) => unquoted(part.etag)).join("");
  const etag = `"${createHash("md5").update(digests, "hex").digest("hex")}-${parts.length}"`;
  const headers = { ...upload.headers, ...objectHeadersOf(checksum), etag };
  await commit(overlay, call, { file, headers }, "completing");
  await endUpload(overlay, call, upload);
  replyXml(call, "CompleteMultipartUploadResult", [
    element("Location", uriOf(call)),
    ...addressElements(call),
    element("ETag", etag),
    ...objectElementsOf(checksum),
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
    ...page.map(([number, { etag, size, modified, checksum }]) =>
      element("Part", [
        element("PartNumber", number),
        timeElement("LastModified", modified),
        element("ETag", etag),
        element("Size", size),
        ...partElementsOf(checksum),
      ]),
    ),
  ]);
}
