import { createHash } from "node:crypto";
import {
  BatchCheckLayerAvailabilityCommand,
  BatchGetImageCommand,
  CreateRepositoryCommand,
  type ImageIdentifier,
  PutImageCommand,
} from "@aws-sdk/client-ecr";
import { hasCode, InputError, ignoring, StorageError } from "../../base/errors.ts";
import { formatEcrUri, parseEcrUri } from "../../model/ecr-uri.ts";
import { type Descriptor, referencesOf } from "../../model/image-manifest.ts";
import { awsImageIn } from "./aws-images.ts";
import { copyLayer, type Repository } from "./copy-layer.ts";
import type { AwsRegion } from "./region.ts";

const MEDIA_TYPES = [
  "application/vnd.docker.distribution.manifest.v2+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.oci.image.index.v1+json",
];

type Destination = Repository & Pick<AwsRegion, "layerCopies">;

interface Manifest {
  digest: string;
  text: string;
  mediaType?: string;
}

/**
 * The URI by which a job in `target` can use the image. AWS's own are there already. Any other is copied, through the ECR
 * API alone, to the repository of the same name in the caller's account. A tag that names other content there is left
 * alone, and the URI then names the copy by its digest.
 */
export async function imageInRegion(
  uri: string,
  target: AwsRegion,
  regionNamed: (name: string) => Promise<AwsRegion>,
  mayCreate: boolean,
): Promise<string> {
  const image = parseEcrUri(uri);
  if (!image || image.region === target.name) return uri;
  const awsOwn = awsImageIn(target.name, image);
  if (awsOwn) return awsOwn;
  const copy = { ...image, account: await target.account(), region: target.name };
  const from = {
    ecr: (await regionNamed(image.region)).clients.ecr,
    address: { registryId: image.account, repositoryName: image.repository },
  };
  const to = {
    ecr: target.clients.ecr,
    address: { registryId: copy.account, repositoryName: image.repository },
    layerCopies: target.layerCopies,
  };

  const manifest = await manifestIn(from, image.digest ? { imageDigest: image.digest } : { imageTag: image.tag }).catch(
    ignoring("RepositoryNotFoundException"),
  );
  if (!manifest) throw new InputError(`The image ${uri} does not exist. Push it, or correct its name.`);
  const name = image.tag ? { imageTag: image.tag } : { imageDigest: manifest.digest };
  const present = await manifestIn(to, name).catch(async (error) => {
    if (!hasCode(error, "RepositoryNotFoundException")) throw error;
    if (!mayCreate)
      throw new InputError(
        `There is no ECR repository ${image.repository} in ${target.name}. Create it, or set SPOTCHECK_CREATE_REPOSITORIES=true.`,
      );
    await to.ecr
      .send(new CreateRepositoryCommand({ repositoryName: image.repository }))
      .catch(ignoring("RepositoryAlreadyExistsException"));
  });

  if (present?.digest === manifest.digest) return formatEcrUri(copy);

  await copyManifest(manifest, from, to);
  const hasTag = image.tag !== undefined && (await tagIfFree(to, manifest, image.tag));
  return formatEcrUri(hasTag ? copy : { ...copy, tag: undefined, digest: manifest.digest });
}

/** Says whether the tag now names this image. It looks anew, since copying layers takes long enough for someone to push. */
async function tagIfFree(to: Repository, manifest: Manifest, imageTag: string): Promise<boolean> {
  const taken = await manifestIn(to, { imageTag });
  if (taken) return taken.digest === manifest.digest;
  await putImage(to, manifest, imageTag).catch(ignoring("ImageTagAlreadyExistsException"));
  return (await manifestIn(to, { imageTag }))?.digest === manifest.digest;
}

async function copyManifest(manifest: Manifest, from: Repository, to: Destination): Promise<void> {
  const { manifests, blobs } = referencesOf(manifest.text);
  for (const { digest: imageDigest } of manifests) {
    if (await manifestIn(to, { imageDigest })) continue;
    const child = await manifestIn(from, { imageDigest });
    if (!child)
      throw new StorageError(
        `The index ${manifest.digest} names the image ${imageDigest}, which its repository lacks.`,
      );
    await copyManifest(child, from, to);
  }
  const missing = await missingFrom(to, blobs);
  await Promise.all(missing.map((blob) => to.layerCopies(copyLayer, blob, from, to)));
  await putImage(to, manifest);
}

async function putImage({ ecr, address }: Repository, { digest, text, mediaType }: Manifest, imageTag?: string) {
  const image = { ...address, imageManifest: text, imageManifestMediaType: mediaType, imageDigest: digest, imageTag };
  // Another test may be copying the same image, and may get there first.
  await ecr.send(new PutImageCommand(image)).catch(ignoring("ImageAlreadyExistsException"));
}

async function missingFrom({ ecr, address }: Repository, blobs: Descriptor[]): Promise<Descriptor[]> {
  const missing = new Map(blobs.map((blob) => [blob.digest, blob]));
  for (const unasked = [...missing.keys()]; unasked.length > 0; ) {
    const { layers = [] } = await ecr.send(
      new BatchCheckLayerAvailabilityCommand({ ...address, layerDigests: unasked.splice(0, 100) }),
    );
    for (const { layerDigest = "", layerAvailability } of layers)
      if (layerAvailability === "AVAILABLE") missing.delete(layerDigest);
  }
  return [...missing.values()];
}

async function manifestIn({ ecr, address }: Repository, id: ImageIdentifier): Promise<Manifest | undefined> {
  const [image] =
    (await ecr.send(new BatchGetImageCommand({ ...address, imageIds: [id], acceptedMediaTypes: MEDIA_TYPES })))
      .images ?? [];
  if (!image?.imageManifest) return undefined;
  const digest = `sha256:${createHash("sha256").update(image.imageManifest).digest("hex")}`;
  if (digest !== (id.imageDigest ?? image.imageId?.imageDigest))
    throw new StorageError(`ECR sent a manifest of ${address.repositoryName} that does not match its digest.`);
  return { digest, text: image.imageManifest, mediaType: image.imageManifestMediaType };
}
