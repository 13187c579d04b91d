import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { Hash } from "@smithy/hash-node";
import { SignatureV4 } from "@smithy/signature-v4";
import type { Credentials } from "../../storage/s3-client.ts";
import { ApiError } from "./api-error.ts";

export const SESSION_TOKEN = "x-amz-security-token";

export interface Scope {
  accessKeyId: string;
  region: string;
  service: string;
}

/** Who signed a request and for what, from its `Authorization` header or a pre-signed URL. */
export function scopeOf(credential: string | null | undefined): Scope | undefined {
  const [, accessKeyId, region = "", service = ""] =
    /Credential=([^/]+)\/\d{8}\/([^/]*)\/([^/]+)\//.exec(credential?.replaceAll("%2F", "/") ?? "") ?? [];
  return accessKeyId ? { accessKeyId, region, service } : undefined;
}

/** The `Authorization` header that these credentials give a request, over the headers that its sender signed. */
export async function signatureFor(
  request: IncomingMessage,
  credentials: Credentials,
  scope: Scope,
  body?: Buffer,
): Promise<string> {
  const listed = /SignedHeaders=([^,]+)/.exec(request.headers.authorization ?? "")?.[1]?.split(";") ?? [];
  const names = listed.filter((name) => name !== SESSION_TOKEN || name in request.headers);
  const [path = "/", search] = (request.url ?? "/").split("?");
  const signed = await signerFor(credentials, scope).sign(
    {
      method: request.method ?? "GET",
      protocol: "http:",
      hostname: "",
      path,
      query: Object.fromEntries(new URLSearchParams(search)),
      headers: Object.fromEntries(names.map((name) => [name, String(request.headers[name] ?? "")])),
      body,
    },
    {
      signingDate: new Date(
        String(request.headers["x-amz-date"]).replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"),
      ),
      signableHeaders: new Set(names),
    },
  );
  return signed.headers.authorization ?? "";
}

/** The cloud runs code, so it answers only to the run's own credentials. */
export async function authenticate(request: IncomingMessage, credentials: Credentials, body?: Buffer): Promise<Scope> {
  const { authorization = "" } = request.headers;
  const scope = scopeOf(authorization);
  const remedy = "Use the AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY of this spotcheck run.";
  if (!scope) throw new ApiError("MissingAuthenticationTokenException", `The request is not signed. ${remedy}`, 403);
  if (scope.accessKeyId !== credentials.accessKeyId) {
    throw new ApiError(
      "UnrecognizedClientException",
      `The security token included in the request is invalid. ${remedy}`,
      403,
    );
  }
  const expected = await signatureFor(request, credentials, scope, body).catch(() => "");
  const signatureIn = (header: string) => Buffer.from(/Signature=([0-9a-f]{64})/.exec(header)?.[1] ?? "");
  const given = signatureIn(authorization);
  const wanted = signatureIn(expected);
  if (wanted.length === 0 || given.length !== wanted.length || !timingSafeEqual(given, wanted)) {
    throw new ApiError("InvalidSignatureException", `The request's signature does not match. ${remedy}`, 403);
  }
  return scope;
}

/** Signs a POST to the cloud's root. */
export async function signedHeaders(
  headers: Record<string, string>,
  body: string,
  credentials: Credentials,
  scope: Omit<Scope, "accessKeyId">,
) {
  return (
    await signerFor(credentials, scope).sign({
      method: "POST",
      protocol: "http:",
      hostname: "",
      path: "/",
      headers,
      body,
    })
  ).headers;
}

function signerFor(credentials: Credentials, { region, service }: Omit<Scope, "accessKeyId">): SignatureV4 {
  const sha256 = Hash.bind(null, "sha256");
  return new SignatureV4({
    region,
    service,
    credentials,
    sha256,
    applyChecksum: false,
    uriEscapePath: service !== "s3",
  });
}
