import { formatEcrUri } from "../../model/ecr-uri.ts";
import { referencesOf } from "../../model/image-manifest.ts";
import { partitionOf } from "../../model/regions.ts";
import type { Layer } from "./layer-store.ts";

/** What ECR keeps of one repository. Times are epoch seconds, as on the wire. */
export interface Repository {
  registryId: string;
  repositoryName: string;
  region: string;
  createdAt: number;
  imageTagMutability: string;
  layers: Map<string, Layer>;
  manifests: Map<string, { imageManifest: string; imageManifestMediaType: string; imagePushedAt: number }>;
  tags: Map<string, string>;
}

export function describeRepository({ registryId, repositoryName, region, createdAt, imageTagMutability }: Repository) {
  return {
    repositoryArn: `arn:${partitionOf(region).name}:ecr:${region}:${registryId}:repository/${repositoryName}`,
    registryId,
    repositoryName,
    repositoryUri: formatEcrUri({ account: registryId, region, repository: repositoryName }),
    createdAt,
    imageTagMutability,
  };
}

export function describeImages({ registryId, repositoryName, manifests, tags }: Repository) {
  return [...manifests].map(([imageDigest, { imageManifest, ...details }]) => {
    const imageTags = [...tags].flatMap(([tag, digest]) => (digest === imageDigest ? [tag] : []));
    return {
      registryId,
      repositoryName,
      imageDigest,
      imageTags: imageTags.length > 0 ? imageTags : undefined,
      imageSizeInBytes: sizeOf(imageManifest, manifests),
      ...details,
    };
  });
}

/** An index is as large as its largest image. */
function sizeOf(manifest: string, stored: Repository["manifests"]): number {
  const { blobs, manifests } = referencesOf(manifest);
  const images = manifests.map(({ digest }) => sizeOf(stored.get(digest)?.imageManifest ?? "{}", stored));
  return Math.max(
    blobs.reduce((sum, { size }) => sum + size, 0),
    ...images,
  );
}
