import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { isIP } from "node:net";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../base/errors.ts";
import { markup } from "../../base/markup.ts";
import { type Call, element, sendXml } from "./call.ts";
import { MADE_UP_KEY } from "./environment.ts";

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
  // Calls such as AssumeRoleWithWebIdentity are unsigned. They name no bucket, by path or by host.
  const namesNoBucket = !call.bucket && !call.key && headers.host === `127.0.0.1:${request.socket.localPort}`;
  const isRpc = /^application\/(x-www-form-urlencoded|x-amz-json)/.test(headers["content-type"] ?? "");
  return request.method === "POST" && namesNoBucket && isRpc;
}

/** Answers in the caller's own protocol, or its client would not show the message. */
function refuse({ headers, response }: Call, message: string): void {
  if (headers["content-type"]?.startsWith("application/x-www-form-urlencoded")) {
    const error = element("Error", [element("Code", "AccessDenied"), element("Message", message)]);
    sendXml(response, 403, markup`<ErrorResponse>${error}</ErrorResponse>`);
    return;
  }
  response.writeHead(403, { "content-type": "application/json", "x-amzn-errortype": "AccessDeniedException" });
  response.end(JSON.stringify({ __type: "AccessDeniedException", message }));
}

/** Passes the call on as it came. Its signature covers the Host header, so that stays too. */
export async function passOn(call: Call, target: string, endpoint: string | undefined): Promise<void> {
  const { request, response, signal } = call;
  const [scope] = scopesOf(call);
  const service = scope?.at(-2) ?? "another AWS service";
  if (!endpoint || scope?.[0] === MADE_UP_KEY)
    return refuse(
      call,
      `spotcheck refused a call to ${service}: a run that is --sealed, or has no AWS credentials, has a private S3 and no other AWS service.`,
    );
  let reply: IncomingMessage;
  try {
    const url = new URL(endpoint);
    const options = {
      method: request.method,
      path: url.pathname.replace(/\/$/, "") + target,
      headers: request.headers,
      // The certificate would otherwise be checked against the Host header.
      servername: isIP(url.hostname.replace(/^\[|\]$/g, "")) ? "" : url.hostname,
      agent: false,
      signal,
    };
    const send = url.protocol === "https:" ? httpsRequest : httpRequest;
    reply = await new Promise((resolve, reject) => request.pipe(send(url, options, resolve).on("error", reject)));
  } catch (error) {
    return refuse(call, `spotcheck could not pass a call to ${service} on to AWS_ENDPOINT_URL: ${messageOf(error)}`);
  }
  await pipeline(reply, response.writeHead(reply.statusCode ?? 502, reply.rawHeaders));
}
