import { stat } from "node:fs/promises";
import { inS3Order, uriOf } from "./call.ts";
import type { LayerObject, Overlay } from "./overlay.ts";
import type { Listed, Listing, Upstream } from "./upstream.ts";

/** The layer's objects that the listing covers, by name. A common prefix has no object. */
function ownEntries(overlay: Overlay, { bucket, prefix, delimiter, after }: Listing) {
  const root = uriOf({ bucket, key: "" });
  const entries = new Map<string, LayerObject | undefined>();
  for (const [uri, object] of overlay.objects) {
    const key = uri.slice(root.length);
    if (object === "deleted" || !uri.startsWith(root + prefix) || inS3Order(key, after) <= 0) continue;
    const cut = delimiter ? key.indexOf(delimiter, prefix.length) : -1;
    if (cut < 0) entries.set(key, object);
    else entries.set(key.slice(0, cut + delimiter.length), undefined);
  }
  // The page before ended on this common prefix.
  entries.delete(after);
  return entries;
}

/** The first `count` of upstream's entries that the layer has neither replaced nor emptied. */
async function survivors(overlay: Overlay, upstream: Upstream, listing: Listing, count: number): Promise<Listed[]> {
  const uriFor = (key: string) => uriOf({ bucket: listing.bucket, key });
  const covered = [...overlay.objects.keys()].filter((uri) => uri.startsWith(uriFor(listing.prefix)));
  const survives = async ({ name, object }: Listed) => {
    if (object) return !overlay.objects.has(uriFor(name));
    if (!covered.some((uri) => uri.startsWith(uriFor(name)))) return true;
    return (await survivors(overlay, upstream, { ...listing, prefix: name, delimiter: "" }, 1)).length > 0;
  };
  const found: Listed[] = [];
  for await (const entry of upstream.list(listing, Math.min(count + covered.length, 1000))) {
    if (entry.name !== listing.after && (await survives(entry))) found.push(entry);
    if (found.length === count) break;
  }
  return found;
}

async function describe(name: string, own: LayerObject | undefined): Promise<Listed> {
  if (!own) return { name };
  const { size, mtime } = await stat(own.file);
  return { name, object: { size, modified: mtime, etag: own.headers.etag } };
}

/** One page of the layer and upstream together. */
export async function mergedPage(overlay: Overlay, listing: Listing, most: number) {
  // The one entry more tells whether another page follows.
  const beneath = await overlay.askUpstream(listing.bucket, (from) => survivors(overlay, from, listing, most + 1));
  const upstream = new Map(beneath?.map((entry) => [entry.name, entry]));
  const own = ownEntries(overlay, listing);
  const names = [...new Set([...own.keys(), ...upstream.keys()])].sort(inS3Order);
  const page = names.slice(0, most).map((name) => upstream.get(name) ?? describe(name, own.get(name)));
  return { entries: await Promise.all(page), isTruncated: most > 0 && names.length > most };
}
