export interface Descriptor {
  digest: string;
  size: number;
}

/** What a Docker or OCI manifest refers to: an index has manifests, and an image has blobs. */
export function referencesOf(manifest: string): { manifests: Descriptor[]; blobs: Descriptor[] } {
  const { manifests = [], layers = [], config } = JSON.parse(manifest);
  // A layer with URLs of its own is not stored in the registry.
  return { manifests, blobs: [config, ...layers].filter((blob) => blob && !blob.urls?.length) };
}
