import { createHash } from "node:crypto";
import type { Markup } from "../../base/markup.ts";
import { element, type Headers, pickHeaders } from "./call.ts";
import { badDigest, invalidRequest } from "./s3-error.ts";

export interface Hasher {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array | Promise<Uint8Array>;
}

const crc = () => import("@aws-sdk/checksums/crc");
const xxh = () => import("@aws-sdk/checksums/xxh");

const HASHERS = {
  crc32: async () => new (await crc()).Crc32(),
  crc32c: async () => new (await crc()).Crc32c(),
  crc64nvme: async () => new (await crc()).Crc64Nvme(),
  md5: async () => createHash("md5"),
  sha1: async () => createHash("sha1"),
  sha256: async () => createHash("sha256"),
  sha512: async () => createHash("sha512"),
  xxhash3: async () => new (await xxh()).Xxh3_64(),
  xxhash64: async () => new (await xxh()).Xxh64(),
  xxhash128: async () => new (await xxh()).Xxh3_128(),
};

export type Algorithm = keyof typeof HASHERS;

export interface Checksum {
  algorithm: Algorithm;
  /** Base64. That of an object's parts together has a dash and their number after it. */
  value: string;
}

const ALGORITHMS = Object.keys(HASHERS) as Algorithm[];
const PREFIX = "x-amz-checksum-";

export const hasherOf = (algorithm: Algorithm): Promise<Hasher> => HASHERS[algorithm]();

export const base64Of = async (hasher: Hasher): Promise<string> =>
  Buffer.from(await hasher.digest()).toString("base64");

export function algorithmNamed(name: string | undefined): Algorithm | undefined {
  const algorithm = ALGORITHMS.find((each) => each === name?.toLowerCase());
  if (name && !algorithm) throw invalidRequest(`${name} is none of S3's checksums: ${ALGORITHMS.join(", ")}.`);
  return algorithm;
}

/** That of the checksum which these headers hold, or which they announce as a trailer. */
export function algorithmIn(headers: Headers): Algorithm | undefined {
  const names = [...Object.keys(headers), ...(headers["x-amz-trailer"]?.toLowerCase().split(/\s*,\s*/) ?? [])];
  const [algorithm, another] = ALGORITHMS.filter((each) => names.includes(PREFIX + each));
  if (another) throw invalidRequest(`A request takes one checksum, and this has ${algorithm} and ${another}.`);
  return algorithm;
}

/** The checksum of an object that was uploaded in parts, unless its upload asked for one of the whole. */
export async function compositeOf(algorithm: Algorithm, parts: { checksum?: Checksum }[]): Promise<Checksum> {
  const hasher = await hasherOf(algorithm);
  for (const { checksum } of parts) hasher.update(Buffer.from(checksum?.value ?? "", "base64"));
  return { algorithm, value: `${await base64Of(hasher)}-${parts.length}` };
}

/** Throws if the headers give this checksum another value. */
export function checkClaim(headers: Headers, checksum: Checksum | undefined): void {
  if (!checksum) return;
  const { algorithm, value } = checksum;
  const claimed = headers[PREFIX + algorithm];
  if (claimed !== undefined && claimed !== value && claimed !== value.split("-")[0])
    throw badDigest(algorithm.toUpperCase());
}

const typeOf = ({ value }: Checksum): string => (value.includes("-") ? "COMPOSITE" : "FULL_OBJECT");

export const elementNameOf = (algorithm: Algorithm): string => `Checksum${algorithm.toUpperCase()}`;

export const partElementsOf = (checksum: Checksum | undefined): Markup[] =>
  checksum ? [element(elementNameOf(checksum.algorithm), checksum.value)] : [];

export const objectElementsOf = (checksum: Checksum | undefined): Markup[] => [
  ...partElementsOf(checksum),
  element("ChecksumType", checksum && typeOf(checksum)),
];

export const partHeadersOf = (checksum: Checksum | undefined): Headers =>
  checksum ? { [PREFIX + checksum.algorithm]: checksum.value } : {};

export const objectHeadersOf = (checksum: Checksum | undefined): Headers =>
  checksum ? { ...partHeadersOf(checksum), [`${PREFIX}type`]: typeOf(checksum) } : {};

export const withoutChecksum = (headers: Headers): Headers => pickHeaders(headers, /^(?!x-amz-checksum-)/);
