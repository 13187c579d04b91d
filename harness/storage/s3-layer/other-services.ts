import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { isIP } from "node:net";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../base/errors.ts";
import { markup } from "../../base/markup.ts";
import { type Call, element, type Headers, pickHeaders, sendXml } from "./call.ts";
import { awsEndpointOf } from "./service-endpoints.ts";
import type { CredentialSource } from "./upstream-settings.ts";

/** How to reach the services other than S3, whose calls `AWS_ENDPOINT_URL` also leads to the layer. */
export interface OtherServices {
  /** The user's one endpoint for them all. Without it they are AWS's own. */
  shared?: string;
  region: string;
  credentials: CredentialSource;
}

const FORM = "application/x-www-form-urlencoded";

/** The `key/date/region/service/aws4_request` of each signature, in the header and in the query. */
function scopesOf({ headers, query }: Call): string[][] {
  const inHeader = /Credential=([^,\s]+)/.exec(headers.authorization ?? "")?.slice(1) ?? [];
  return [...inHeader, ...query.getAll("X-Amz-Credential")].map((scope) => scope.split("/"));
}

/** Whether a call is certainly not S3's. In any doubt it stays in the layer, where it can do no harm. */
export function isForOtherService(call: Call): boolean {
  const { headers, query, request } = call;
  if (query.has("AWSAccessKeyId") || headers.authorization?.startsWith("AWS ")) return false;
  const services = scopesOf(call).map((scope) => scope.at(-2) ?? "");
  if (services.length > 0) return services.every((service) => !/^(s3|s3-.*|s3express|)$/i.test(service));
  if ("x-amz-sso_bearer_token" in headers) return true;
  // Calls such as AssumeRoleWithWebIdentity are unsigned. They name no bucket, by path or by host.
  const namesNoBucket = !call.bucket && !call.key && headers.host === `127.0.0.1:${request.socket.localPort}`;
  const isRpc = /^application\/(x-www-form-urlencoded|x-amz-json)/.test(headers["content-type"] ?? "");
  return request.method === "POST" && namesNoBucket && isRpc;
}

/** Answers in the caller's own protocol, or its client would not show the message. */
function refuse({ headers, response }: Call, message: string): void {
  if (headers["content-type"]?.startsWith(FORM)) {
    const error = element("Error", [element("Code", "AccessDenied"), element("Message", message)]);
    sendXml(response, 403, markup`<ErrorResponse>${error}</ErrorResponse>`);
    return;
  }
  response.writeHead(403, { "content-type": "application/json", "x-amzn-errortype": "AccessDeniedException" });
  response.end(JSON.stringify({ __type: "AccessDeniedException", message }));
}

/** A signature covers the host, so one that was made for the layer is made anew. That takes the same key. */
async function headersFor(call: Call, url: URL, body: Buffer, others: OtherServices): Promise<Headers> {
  const given = pickHeaders(call.request.headers as Headers, /^(?!(connection|expect|transfer-encoding)$)/);
  const [key, , region = "", service = ""] = scopesOf(call)[0] ?? [];
  if (!key) return { ...given, host: url.host };
  const credentials = await others.credentials().catch(() => undefined);
  if (credentials?.accessKeyId !== key || !given.authorization?.startsWith("AWS4-HMAC-SHA256 ")) return given;
  const [{ SignatureV4 }, { Hash }] = await Promise.all([import("@smithy/signature-v4"), import("@smithy/hash-node")]);
  const signer = new SignatureV4({
    region,
    service,
    credentials,
    sha256: Hash.bind(null, "sha256"),
    applyChecksum: false,
  });
  const signed = await signer.sign({
    method: call.request.method ?? "",
    protocol: url.protocol,
    hostname: url.hostname,
    path: url.pathname,
    query: Object.fromEntries([...call.query.keys()].map((name) => [name, call.query.getAll(name)])),
    headers: { ...given, host: url.host },
    body,
  });
  return signed.headers;
}

function endpointFor(call: Call, target: string, { shared, region: usual }: OtherServices): string {
  if (shared) return shared;
  const isForm = call.headers["content-type"]?.startsWith(FORM);
  // Of the services that take forms, only STS takes them unsigned.
  const [, , region = usual, service = isForm ? "sts" : ""] = scopesOf(call)[0] ?? [];
  if (![region, service].every((name) => /^[a-z0-9-]+$/.test(name))) throw new Error("it does not say whose it is");
  return awsEndpointOf(service, region, target);
}

/** Without `others`, the call is refused. */
export async function passOn(call: Call, target: string, others: OtherServices | undefined): Promise<void> {
  const { request, response, signal } = call;
  const service = scopesOf(call)[0]?.at(-2) ?? "another AWS service";
  const body = await buffer(request);
  if (!others)
    return refuse(
      call,
      `spotcheck refused a call to ${service}: a run has a private S3 and no other AWS service. To reach those, sweep with --network all, with your AWS credentials and without --sealed.`,
    );
  let reply: IncomingMessage;
  try {
    const url = new URL(endpointFor(call, target, others).replace(/\/?$/, "/") + target.slice(1));
    const options = {
      method: request.method,
      headers: await headersFor(call, url, body, others),
      // The certificate would otherwise be checked against the Host header.
      servername: isIP(url.hostname.replace(/^\[|\]$/g, "")) ? "" : url.hostname,
      agent: false,
      signal,
    };
    const send = url.protocol === "https:" ? httpsRequest : httpRequest;
    reply = await new Promise((resolve, reject) => send(url, options, resolve).on("error", reject).end(body));
  } catch (error) {
    return refuse(
      call,
      `spotcheck could not pass on a call to ${service}: ${messageOf(error)}. Set AWS_ENDPOINT_URL_<SERVICE> to that service's endpoint, and its calls go there directly.`,
    );
  }
  await pipeline(reply, response.writeHead(reply.statusCode ?? 502, reply.rawHeaders));
}
