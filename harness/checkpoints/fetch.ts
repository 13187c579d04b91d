import { InputError } from "../base/errors.ts";
import { parseLocation } from "../storage/locations.ts";
import { listAll, pathInside, type Storage, type StoredObject } from "../storage/storage.ts";
import { cached } from "./cache.ts";

export interface Fetcher {
  storage(uri: string): Promise<Storage>;
  cacheRoot: string;
  /** The folders of a resume set. The first one names the set, and `?` marks an optional one. */
  parts: string[];
}

/** The keys to fetch, under the folder that the cache entry mirrors. The first is the one that was asked for. */
type Plan = (segments: string[]) => { base: string[]; members: { key: string; optional?: boolean }[] };

export function fetchPath(uri: string | undefined, fetcher: Fetcher): Promise<string | undefined> {
  return fetchPlanned(uri, fetcher, (segments) => ({
    base: segments.slice(0, -1),
    members: [{ key: segments.at(-1) ?? "" }],
  }));
}

export function fetchSet(uri: string | undefined, fetcher: Fetcher): Promise<string | undefined> {
  const parts = fetcher.parts.map((part) => ({ name: part.replace(/\?$/, ""), optional: part.endsWith("?") }));
  const naming = parts.filter(({ optional }, index) => index === 0 || optional).map(({ name }) => name);
  return fetchPlanned(uri, fetcher, (segments) => {
    const place = segments.slice(0, -1).findLastIndex((segment) => naming.includes(segment));
    if (place < 0)
      throw new InputError(
        `${uri} does not name a resume set. Give a member under ${naming.map((name) => `${name}/`).join(" or ")}.`,
      );
    const keyIn = (part: string) => [part, ...segments.slice(place + 1)].join("/");
    const others = parts
      .filter(({ name }) => name !== segments[place])
      .map(({ name, optional }) => ({ key: keyIn(name), optional }));
    return { base: segments.slice(0, place), members: [{ key: segments.slice(place).join("/") }, ...others] };
  });
}

async function fetchPlanned(uri: string | undefined, fetcher: Fetcher, plan: Plan): Promise<string | undefined> {
  if (!uri) return undefined;
  const location = parseLocation(uri);
  if (location.scheme === "file") return /^file:/i.test(uri) ? location.path : uri;

  const { base, members } = plan(location.key.replace(/\/+$/, "").split("/"));
  const storage = await fetcher.storage([`s3://${location.bucket}`, ...base].join("/"));
  const found = await Promise.all(members.map(({ key }) => objectsAt(storage, key)));
  const missing = members.filter(({ optional }, index) => !optional && found[index]?.length === 0);
  if (missing.length > 0)
    throw new InputError(`There is nothing at ${missing.map(({ key }) => `${storage.uri}/${key}`).join(" or ")}.`);
  return pathInside(await cached(storage, found.flat(), fetcher.cacheRoot), members[0]?.key ?? "");
}

/** One object, or else all that lie in the folder of that name. */
async function objectsAt(storage: Storage, key: string): Promise<StoredObject[]> {
  const single = key ? await storage.stat(key) : undefined;
  return single ? [single] : listAll(storage, key && `${key}/`);
}
