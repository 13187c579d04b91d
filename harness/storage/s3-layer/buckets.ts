import { markup } from "../../base/markup.ts";
import { type Call, countIn, element, replyEmpty, replyXml, timeElement } from "./call.ts";
import { mergedPage } from "./merged-listing.ts";
import type { Overlay } from "./overlay.ts";

const DEFAULT_REGION = "us-east-1";

/** ListObjects and ListObjectsV2. */
export async function listObjects(overlay: Overlay, call: Call): Promise<void> {
  const parameter = (name: string) => call.query.get(name) || undefined;
  const isV2 = parameter("list-type") === "2";
  const prefix = parameter("prefix") ?? "";
  const delimiter = parameter("delimiter") ?? "";
  const token = parameter("continuation-token");
  const start = parameter(isV2 ? "start-after" : "marker");
  const after = token ? Buffer.from(token, "base64url").toString() : (start ?? "");
  const most = Math.min(countIn(call, "max-keys", 1000), 1000);
  const { entries, isTruncated } = await mergedPage(overlay, { ...call, prefix, delimiter, after }, most);

  const isEncoded = parameter("encoding-type") === "url";
  const keyElement = (name: string, key: string | undefined) =>
    element(name, key && isEncoded ? encodeURIComponent(key).replaceAll("%2F", "/") : key);
  const last = isTruncated ? entries.at(-1)?.name : undefined;
  const paging = isV2
    ? [
        element("KeyCount", entries.length),
        keyElement("StartAfter", start),
        element("ContinuationToken", token),
        element("NextContinuationToken", last && Buffer.from(last).toString("base64url")),
      ]
    : [keyElement("Marker", start ?? ""), keyElement("NextMarker", last)];
  const contents = entries.flatMap(({ name, object }) => {
    if (!object) return [];
    return element("Contents", [
      keyElement("Key", name),
      timeElement("LastModified", object.modified),
      element("ETag", object.etag),
      element("Size", object.size),
      element("StorageClass", object.storageClass ?? "STANDARD"),
    ]);
  });
  const prefixes = entries.filter(({ object }) => !object);
  replyXml(call, "ListBucketResult", [
    element("Name", call.bucket),
    keyElement("Prefix", prefix),
    keyElement("Delimiter", delimiter || undefined),
    element("MaxKeys", most),
    element("EncodingType", isEncoded ? "url" : undefined),
    element("IsTruncated", String(isTruncated)),
    ...paging,
    ...contents,
    ...prefixes.map(({ name }) => element("CommonPrefixes", [keyElement("Prefix", name)])),
  ]);
}

export function createBucket(overlay: Overlay, call: Call): void {
  overlay.ownBuckets.add(call.bucket);
  replyEmpty(call, 200, { location: `/${encodeURIComponent(call.bucket)}` });
}

async function regionOf(overlay: Overlay, call: Call): Promise<string> {
  return (await overlay.askUpstream(call.bucket, (upstream) => upstream.regionOf(call))) ?? DEFAULT_REGION;
}

export async function headBucket(overlay: Overlay, call: Call): Promise<void> {
  replyEmpty(call, 200, { "x-amz-bucket-region": await regionOf(overlay, call) });
}

export async function getBucketLocation(overlay: Overlay, call: Call): Promise<void> {
  const region = await regionOf(overlay, call);
  replyXml(call, "LocationConstraint", region === DEFAULT_REGION ? [] : [markup`${region}`]);
}

export async function listBuckets(overlay: Overlay, call: Call): Promise<void> {
  const upstream = await overlay.askUpstream("", (from) => from.buckets(call));
  const names = [...new Set([...overlay.ownBuckets, ...(upstream?.keys() ?? [])])].sort();
  const buckets = names
    .filter((name) => name.startsWith(call.query.get("prefix") ?? ""))
    .map((name) => {
      const created = upstream?.get(name) ?? new Date(0);
      return element("Bucket", [element("Name", name), timeElement("CreationDate", created)]);
    });
  replyXml(call, "ListAllMyBucketsResult", [
    element("Owner", [element("ID", "spotcheck")]),
    element("Buckets", buckets),
  ]);
}
