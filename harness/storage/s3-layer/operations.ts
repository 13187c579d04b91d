import { createBucket, getBucketLocation, headBucket, listBuckets, listObjects } from "./buckets.ts";
import { type Call, replyEmpty } from "./call.ts";
import { abortUpload, completeUpload, copyPart, createUpload, listParts, uploadPart } from "./multipart.ts";
import type { Overlay } from "./overlay.ts";
import { getObject } from "./reads.ts";
import { notImplemented, refuseDirectoryBucket } from "./s3-error.ts";
import { deleteTags, getTags, putTags } from "./tagging.ts";
import { copyObject, deleteObject, deleteObjects, putObject } from "./writes.ts";

type Operation = (overlay: Overlay, call: Call) => void | Promise<void>;

const doNothing: Operation = (_overlay, call) => replyEmpty(call, call.request.method === "DELETE" ? 204 : 200);

const orCopy =
  (upload: Operation, copy: Operation): Operation =>
  (overlay, call) =>
    ("x-amz-copy-source" in call.headers ? copy : upload)(overlay, call);

const OPERATIONS: Readonly<Record<string, Operation>> = {
  "GET Service": listBuckets,
  "GET Bucket": listObjects,
  "GET Bucket?location": getBucketLocation,
  "HEAD Bucket": headBucket,
  "PUT Bucket": createBucket,
  "POST Bucket?delete": deleteObjects,
  "GET Object": getObject,
  "HEAD Object": getObject,
  "PUT Object": orCopy(putObject, copyObject),
  "DELETE Object": deleteObject,
  "POST Object?uploads": createUpload,
  "PUT Object?uploadId": orCopy(uploadPart, copyPart),
  "POST Object?uploadId": completeUpload,
  "DELETE Object?uploadId": abortUpload,
  "GET Object?uploadId": listParts,
  "GET Object?tagging": getTags,
  "PUT Object?tagging": putTags,
  "DELETE Object?tagging": deleteTags,
  "PUT Bucket?acl": doNothing,
  "PUT Bucket?tagging": doNothing,
  "DELETE Bucket?tagging": doNothing,
  "PUT Object?acl": doNothing,
};

/** The operations whose names do not follow from their method and path. */
const IRREGULAR_NAMES: Readonly<Record<string, string>> = {
  "GET Bucket?uploads": "ListMultipartUploads",
  "GET Bucket?versions": "ListObjectVersions",
  "POST Object?restore": "RestoreObject",
  "POST Object?select": "SelectObjectContent",
  "PUT Object?renameObject": "RenameObject",
  "POST Bucket": "PostObject",
};

/** Any other parameter selects an operation, so that an unknown one is never taken for a plain put or delete. */
const ARGUMENT =
  /^(x-.*|response-.*|max-.*|.*marker|.*-token|content-.*|prefix|delimiter|(list|encoding)-type|start-after|fetch-owner|bucket-region|partNumber|versionId|AWSAccessKeyId|Signature|Expires)$/i;

const capitalized = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

export async function perform(overlay: Overlay, call: Call): Promise<void> {
  refuseDirectoryBucket(call.bucket);
  const method = call.request.method ?? "";
  const subject = call.bucket ? (call.key ? "Object" : "Bucket") : "Service";
  const selector = [...call.query.keys()].find((name) => !ARGUMENT.test(name));
  const route = `${method} ${subject}${selector ? `?${selector}` : ""}`;
  const operation = OPERATIONS[route];
  if (operation) return operation(overlay, call);
  const words = [method.toLowerCase(), subject, ...(selector?.split("-") ?? [])];
  throw notImplemented(IRREGULAR_NAMES[route] ?? words.map(capitalized).join(""));
}
