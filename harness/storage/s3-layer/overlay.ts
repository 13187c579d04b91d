import { hasCode } from "../../base/errors.ts";
import { type Address, type Headers, uriOf } from "./call.ts";
import type { Algorithm, Checksum } from "./checksums.ts";
import type { Upstream } from "./upstream.ts";

export interface LayerObject {
  /** Holds the body, and is never changed in place. Its mtime is the object's `LastModified`. */
  file: string;
  /** `etag`, `content-type`, `x-amz-meta-*`, the checksum, the tags and the like. */
  headers: Record<string, string>;
}

export type ObjectVerb = "putting" | "copying" | "deleting" | "completing" | "tagging";

export interface OverlayOptions {
  /** For bodies and parts. It is made when first needed, and the caller removes it. */
  folder: string;
  /** Keyed by `s3://bucket/key`. */
  initial: ReadonlyMap<string, LayerObject | "deleted">;
  /** None when sealed: then every bucket exists and is empty. */
  upstream?: Upstream;
  /** These exist, start empty, and never fall through. */
  privateBuckets: string[];
  /** Called after each change, before the program hears of it. */
  onChange?(uri: string, verb: ObjectVerb): void;
}

export interface Part {
  file: string;
  size: number;
  etag: string;
  modified: Date;
  checksum?: Checksum;
}

/** A multipart upload in progress. It is no object yet, and dies with the run. */
export interface Upload {
  uri: string;
  headers: Headers;
  algorithm?: Algorithm;
  /** Whether the object's checksum is made of its parts' checksums, rather than of its bytes. */
  isComposite: boolean;
  parts: Map<number, Part>;
}

/** What one run has changed and read, and where the rest comes from. */
export class Overlay {
  readonly folder: string;
  readonly objects: Map<string, LayerObject | "deleted">;
  readonly uploads = new Map<string, Upload>();
  readonly read = new Set<string>();
  readonly readUpstream = new Set<string>();
  /** These exist, whatever upstream says. */
  readonly ownBuckets: Set<string>;

  constructor(private readonly options: OverlayOptions) {
    this.folder = options.folder;
    this.objects = new Map(options.initial);
    const written = [...this.objects].filter(([, object]) => object !== "deleted");
    this.ownBuckets = new Set([...options.privateBuckets, ...written.map(([uri]) => uri.split("/")[2] ?? "")]);
  }

  upstreamOf(bucket: string): Upstream | undefined {
    return this.options.privateBuckets.includes(bucket) ? undefined : this.options.upstream;
  }

  /** Gives `undefined` if the bucket has nothing beneath it. */
  async askUpstream<Answer>(bucket: string, ask: (upstream: Upstream) => Promise<Answer>): Promise<Answer | undefined> {
    const upstream = this.upstreamOf(bucket);
    try {
      return upstream && (await ask(upstream));
    } catch (error) {
      if (hasCode(error, "NoSuchBucket") && this.ownBuckets.has(bucket)) return undefined;
      throw error;
    }
  }

  put(address: Address, object: LayerObject, verb: ObjectVerb): void {
    // The file that this replaces stays, because a recorded state may name it.
    this.objects.set(uriOf(address), object);
    this.ownBuckets.add(address.bucket);
    this.options.onChange?.(uriOf(address), verb);
  }

  delete(address: Address): void {
    const uri = uriOf(address);
    const before = this.objects.get(uri);
    const mayBeUpstream = this.upstreamOf(address.bucket) !== undefined;
    if (before === "deleted" || (!before && !mayBeUpstream)) return;
    if (mayBeUpstream) this.objects.set(uri, "deleted");
    else this.objects.delete(uri);
    this.options.onChange?.(uri, "deleting");
  }
}
