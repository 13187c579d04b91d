import { utimes } from "node:fs/promises";
import { z } from "zod";
import { discard, saveBody } from "./bodies.ts";
import { type Call, element, pickHeaders, replyEmpty, replyXml, uriOf } from "./call.ts";
import type { LayerObject, Overlay } from "./overlay.ts";
import { tagsOf } from "./reads.ts";
import { xmlBodyOf } from "./request-body.ts";
import { noSuchKey } from "./s3-error.ts";
import { type Tags, withTags } from "./tag-set.ts";
import { refuseVersion, storedHeaders } from "./writes.ts";

export async function getTags(overlay: Overlay, call: Call): Promise<void> {
  const tags = await tagsOf(overlay, { ...call, versionId: call.query.get("versionId") });
  const each = tags.map(([key, value]) => element("Tag", [element("Key", key), element("Value", value)]));
  replyXml(call, "Tagging", [element("TagSet", each)]);
}

const tagging = z.object({
  Tagging: z.object({
    TagSet: z.union([
      z.object({ Tag: z.array(z.object({ Key: z.string(), Value: z.string() })) }).transform(({ Tag }) => Tag),
      z
        .string()
        .regex(/^\s*$/)
        .transform(() => []),
    ]),
  }),
});

export async function putTags(overlay: Overlay, call: Call): Promise<void> {
  const { TagSet } = (await xmlBodyOf(call, "Tag", tagging)).Tagging;
  const tags: Tags = TagSet.map(({ Key, Value }) => [Key, Value]);
  await retag(overlay, call, tags);
  replyEmpty(call);
}

export async function deleteTags(overlay: Overlay, call: Call): Promise<void> {
  await retag(overlay, call, []);
  replyEmpty(call, 204);
}

async function retag(overlay: Overlay, call: Call, tags: Tags): Promise<void> {
  refuseVersion(call.query.get("versionId"), "changing the tags of a version");
  const copied = overlay.objects.has(uriOf(call)) ? undefined : await copyUp(overlay, call);
  // A write or a delete may have landed meanwhile, and stands.
  const object = overlay.objects.get(uriOf(call)) ?? copied;
  if (!object || object === "deleted") throw noSuchKey();
  overlay.put(call, { ...object, headers: withTags(object.headers, tags) }, "tagging");
  if (copied && copied !== object) await discard(copied);
}

/** The user's object as one of the layer's own, since only those can be changed. */
async function copyUp(overlay: Overlay, call: Call): Promise<LayerObject> {
  const read = { ...call, conditions: { "x-amz-checksum-mode": "ENABLED" }, wantsBody: true };
  const { headers = {}, body } = (await overlay.askUpstream(call.bucket, (from) => from.object(read))) ?? {};
  if (!body) throw noSuchKey();
  // An error may come before the copy begins to read. Reading then throws it.
  const { file } = await saveBody(
    overlay.folder,
    body.on("error", () => {}),
  );
  const modified = new Date(headers["last-modified"] ?? Date.now());
  await utimes(file, modified, modified);
  return { file, headers: { ...storedHeaders(headers), ...pickHeaders(headers, /^(etag|x-amz-checksum-.*)$/) } };
}
