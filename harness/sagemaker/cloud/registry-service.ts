import { createHash } from "node:crypto";
import { z } from "zod";
import type { Clock } from "../../base/clock.ts";
import type { EcrImage } from "../../model/ecr-uri.ts";
import { referencesOf } from "../../model/image-manifest.ts";
import { ApiError } from "./api-error.ts";
import { integer, list, oneOf, parseRequest, text } from "./constraints.ts";
import type { Operations } from "./json-service.ts";
import { LAYER_ROUTE, type LayerStore, PART_BYTES } from "./layer-store.ts";
import { describeImages, describeRepository, type Repository } from "./repository.ts";

const TOKEN_SECONDS = 12 * 3600;

const digest = text(1, 100, "sha256:[0-9a-f]{64}");
const inRepository = z.object({
  registryId: text(12, 12, "\\d+").optional(),
  repositoryName: text(2, 256, "[a-z0-9][a-z0-9._/-]*"),
});
const imageId = z.object({ imageTag: text(1, 300).optional(), imageDigest: digest.optional() });
const newImage = {
  ...imageId.shape,
  imageManifest: text(1, 4 * 2 ** 20),
  imageManifestMediaType: z.string().optional(),
};
const pages = { maxResults: integer(1, 1000).default(100), nextToken: text(1, 20, "\\d+").default("0") };
const repositoryQuery = z.object({
  ...pages,
  registryId: inRepository.shape.registryId,
  repositoryNames: list(inRepository.shape.repositoryName, 1, 100).optional(),
});
const imageQuery = {
  ...pages,
  imageIds: list(imageId, 1, 100).optional(),
  filter: z.object({ tagStatus: oneOf("TAGGED", "UNTAGGED", "ANY").optional() }).optional(),
};

/** ECR: repositories for each account and region, with the operations that push, list and pull images. */
export class RegistryService {
  readonly #repositories = new Map<string, Repository>();

  constructor(
    private readonly account: string,
    private readonly endpoint: string,
    private readonly store: LayerStore,
    private readonly clock: Clock,
  ) {}

  readonly operations: Operations = {
    CreateRepository: (body, region) => {
      const schema = inRepository.extend({ imageTagMutability: oneOf("MUTABLE", "IMMUTABLE").default("MUTABLE") });
      const { registryId = this.account, repositoryName, imageTagMutability } = parse(schema, body);
      const key = `${registryId} ${region} ${repositoryName}`;
      if (this.#repositories.has(key))
        throw new ApiError("RepositoryAlreadyExistsException", `The repository '${repositoryName}' already exists.`);
      const repository: Repository = {
        registryId,
        repositoryName,
        region,
        createdAt: this.#now(),
        imageTagMutability,
        layers: new Map(),
        manifests: new Map(),
        tags: new Map(),
      };
      this.#repositories.set(key, repository);
      return { repository: describeRepository(repository) };
    },
    DescribeRepositories: (body, region) => {
      const { registryId = this.account, repositoryNames, ...paging } = parse(repositoryQuery, body);
      const found =
        repositoryNames?.map((name) => this.#find(registryId, region, name)) ??
        [...this.#repositories.values()].filter((each) => each.registryId === registryId && each.region === region);
      const { items, nextToken } = pageOf(found, paging);
      return { repositories: items.map(describeRepository), nextToken };
    },
    DescribeImages: this.#on(imageQuery, (repository, { imageIds, filter, ...paging }) => {
      const wanted = imageIds?.map((id) => digestOf(repository, id));
      const found = describeImages(repository).filter(
        ({ imageDigest, imageTags }) =>
          (wanted?.includes(imageDigest) ?? true) && filter?.tagStatus !== (imageTags ? "UNTAGGED" : "TAGGED"),
      );
      const { items, nextToken } = pageOf(found, paging);
      return { imageDetails: items, nextToken };
    }),
    // The token opens nothing. The address is this cloud's, so that a `docker login` which uses it stays here.
    GetAuthorizationToken: () => ({
      authorizationData: [
        {
          authorizationToken: btoa("AWS:made-up-by-spotcheck"),
          expiresAt: this.#now() + TOKEN_SECONDS,
          proxyEndpoint: this.endpoint,
        },
      ],
    }),
    BatchGetImage: this.#on({ imageIds: list(imageId, 1, 100) }, (repository, { imageIds }) => ({
      images: imageIds.flatMap((id) => imageIn(repository, id) ?? []),
      failures: imageIds.flatMap((id) =>
        imageIn(repository, id)
          ? []
          : { imageId: id, failureCode: "ImageNotFound", failureReason: "Requested image not found" },
      ),
    })),
    BatchCheckLayerAvailability: this.#on({ layerDigests: list(digest, 1, 100) }, ({ layers }, { layerDigests }) => ({
      layers: layerDigests.map((layerDigest) => ({
        layerDigest,
        layerSize: layers.get(layerDigest)?.size,
        layerAvailability: layers.has(layerDigest) ? "AVAILABLE" : "UNAVAILABLE",
      })),
      failures: [],
    })),
    GetDownloadUrlForLayer: this.#on({ layerDigest: digest }, ({ layers }, { layerDigest }) => {
      if (!layers.has(layerDigest))
        throw new ApiError("LayersNotFoundException", `The layer ${layerDigest} does not exist.`);
      return { layerDigest, downloadUrl: this.endpoint + LAYER_ROUTE + layers.get(layerDigest)?.id };
    }),
    InitiateLayerUpload: this.#on({}, () => ({ uploadId: this.store.begin(), partSize: PART_BYTES })),
    UploadLayerPart: this.#on(
      {
        uploadId: z.string(),
        partFirstByte: integer(0, 2 ** 53 - 1),
        partLastByte: integer(0, 2 ** 53 - 1),
        layerPartBlob: z.string(),
      },
      async (_, { uploadId, partFirstByte, partLastByte, layerPartBlob }) => {
        await this.store.append(uploadId, partFirstByte, partLastByte, Buffer.from(layerPartBlob, "base64"));
        return { uploadId, lastByteReceived: partLastByte };
      },
    ),
    CompleteLayerUpload: this.#on(
      { uploadId: z.string(), layerDigests: list(digest, 1, 100) },
      ({ layers }, { uploadId, layerDigests: [layerDigest = ""] }) => {
        const layer = this.store.finish(uploadId, layerDigest);
        if (layers.has(layerDigest))
          throw new ApiError("LayerAlreadyExistsException", `The layer ${layerDigest} already exists.`);
        layers.set(layerDigest, layer);
        return { uploadId, layerDigest };
      },
    ),
    PutImage: this.#on(newImage, (repository, image) => ({ image: putImage(repository, image, this.#now()) })),
  };

  /** Whether the image's repository is here and the image is not. An image from elsewhere is taken on trust. */
  lacks({ account, region, repository, tag, digest }: EcrImage): boolean {
    const found = this.#repositories.get(`${account} ${region} ${repository}`);
    return found !== undefined && !imageIn(found, digest ? { imageDigest: digest } : { imageTag: tag });
  }

  #on<Shape extends z.ZodRawShape>(
    shape: Shape,
    answer: (repository: Repository, input: z.output<z.ZodObject<Shape>>) => unknown,
  ): Operations[string] {
    return (body, region) => {
      const { registryId = this.account, repositoryName } = parse(inRepository, body);
      return answer(this.#find(registryId, region, repositoryName), parse(z.object(shape), body));
    };
  }

  #find(registryId: string, region: string, name: string): Repository {
    const repository = this.#repositories.get(`${registryId} ${region} ${name}`);
    if (repository) return repository;
    throw new ApiError(
      "RepositoryNotFoundException",
      `The repository with name '${name}' does not exist in the registry with id '${registryId}'`,
    );
  }

  #now(): number {
    return this.clock.now() / 1000;
  }
}

function pageOf<Item>(all: Item[], { maxResults, nextToken }: { maxResults: number; nextToken: string }) {
  const end = Number(nextToken) + maxResults;
  return { items: all.slice(Number(nextToken), end), nextToken: end < all.length ? String(end) : undefined };
}

function digestOf(repository: Repository, id: z.output<typeof imageId>): string | undefined {
  const image = imageIn(repository, id);
  if (image) return image.imageId.imageDigest;
  throw new ApiError(
    "ImageNotFoundException",
    `The image with imageId {imageDigest:'${id.imageDigest ?? null}', imageTag:'${id.imageTag ?? null}'} does not exist within the repository with name '${repository.repositoryName}' in the registry with id '${repository.registryId}'`,
  );
}

const parse = <Schema extends z.ZodType>(schema: Schema, body: unknown) =>
  parseRequest(schema, body, "InvalidParameterException");

function imageIn(
  { registryId, repositoryName, tags, manifests }: Repository,
  { imageTag, imageDigest = tags.get(imageTag ?? "") }: z.output<typeof imageId>,
) {
  const manifest = manifests.get(imageDigest ?? "");
  if (!manifest) return undefined;
  const { imageManifest, imageManifestMediaType } = manifest;
  return { registryId, repositoryName, imageId: { imageTag, imageDigest }, imageManifest, imageManifestMediaType };
}

function putImage(
  repository: Repository,
  { imageManifest, imageTag, ...given }: z.output<z.ZodObject<typeof newImage>>,
  imagePushedAt: number,
) {
  const { layers, manifests, tags } = repository;
  const imageDigest = `sha256:${createHash("sha256").update(imageManifest).digest("hex")}`;
  const { references, imageManifestMediaType } = readManifest(imageManifest, given.imageManifestMediaType);
  if ((given.imageDigest ?? imageDigest) !== imageDigest)
    throw new ApiError("ImageDigestDoesNotMatchException", `The manifest's digest is ${imageDigest}.`);
  if (references.blobs.some((blob) => !layers.has(blob.digest)))
    throw new ApiError("LayersNotFoundException", "The manifest names a layer that was not uploaded.");
  if (references.manifests.some((child) => !manifests.has(child.digest))) {
    throw new ApiError("ReferencedImagesNotFoundException", "The index names an image that was not put.");
  }
  if (imageTag ? tags.get(imageTag) === imageDigest : manifests.has(imageDigest))
    throw new ApiError("ImageAlreadyExistsException", `The image ${imageDigest} already exists.`);
  if (imageTag && tags.has(imageTag) && repository.imageTagMutability === "IMMUTABLE") {
    throw new ApiError(
      "ImageTagAlreadyExistsException",
      `The image tag '${imageTag}' already exists and cannot be overwritten because the repository is immutable.`,
    );
  }
  manifests.set(imageDigest, { imageManifest, imageManifestMediaType, imagePushedAt });
  if (imageTag) tags.set(imageTag, imageDigest);
  return imageIn(repository, { imageTag, imageDigest });
}

function readManifest(manifest: string, givenType: string | undefined) {
  try {
    const imageManifestMediaType: string | undefined = givenType ?? JSON.parse(manifest).mediaType;
    if (imageManifestMediaType) return { references: referencesOf(manifest), imageManifestMediaType };
  } catch {}
  throw new ApiError(
    "InvalidParameterException",
    "The manifest must be JSON with a mediaType, or come with imageManifestMediaType.",
  );
}
