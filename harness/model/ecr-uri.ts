import { InputError } from "../base/errors.ts";
import { partitionOf } from "./regions.ts";

export interface EcrImage {
  account: string;
  region: string;
  repository: string;
  tag?: string;
  digest?: string;
}

const HOST =
  /^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.(?:com|com\.cn|eu)|on\.aws|on\.amazonwebservices\.com\.cn|c2s\.ic\.gov|sc2s\.sgov\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov)$/;
const NAME = /^([a-z0-9][a-z0-9._/-]{1,255})(?::(\w[\w.-]{0,299}))?(?:@(sha256:[0-9a-f]{64}))?$/;

/** `undefined` for an image in another registry. */
export function parseEcrUri(uri: string): EcrImage | undefined {
  const [host = "", ...path] = uri.trim().split("/");
  const [, account, region] = HOST.exec(host.toLowerCase()) ?? [];
  if (!account || !region) return undefined;
  const [, repository, tag, digest] = NAME.exec(path.join("/")) ?? [];
  if (!repository)
    throw new InputError(
      `${uri} is not a valid ECR image. Write HOST/repository:tag or HOST/repository@sha256:…, in lower case.`,
    );
  return { account, region, repository, tag: tag ?? (digest ? undefined : "latest"), digest };
}

export function formatEcrUri({ account, region, repository, tag, digest }: EcrImage): string {
  const registry = `${account}.dkr.ecr.${region}.${partitionOf(region).suffix}`;
  const tagPart = tag ? `:${tag}` : "";
  const digestPart = digest ? `@${digest}` : "";
  return `${registry}/${repository}${tagPart}${digestPart}`;
}
