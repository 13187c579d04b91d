import type { IncomingMessage, ServerResponse } from "node:http";
import { getResponse, type RequestHandler } from "msw";
import { messageOf } from "../../base/errors.ts";
import type { Credentials } from "../../storage/s3-client.ts";
import { ApiError } from "./api-error.ts";
import type { CallLog } from "./call-log.ts";
import { jsonError } from "./json-service.ts";
import type { MachineFaults } from "./machine-faults.ts";
import { denied, queryError, speaksQueryProtocol } from "./query-service.ts";
import { authenticate } from "./signature.ts";

/** Above the largest real request, a 20 MiB image layer part in base64. */
const LARGEST_BODY = 32 * 2 ** 20;

export interface Services {
  handlers: RequestHandler[];
  credentials: Credentials;
  calls: CallLog;
  machineFaults: MachineFaults;
}

/** Answers one HTTP request from the msw handlers, so that clients in any language reach them. */
export async function serveHandlers(
  services: Services,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const answer = await answerFor(services, request).catch((error) => {
    const known = error instanceof ApiError ? error : new ApiError("InternalFailure", messageOf(error), 500);
    return speaksQueryProtocol(request.headers["content-type"]) ? queryError(known) : jsonError(known);
  });
  if (answer.type === "error") return void response.destroy();
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(Buffer.from(await answer.arrayBuffer()));
}

async function answerFor(
  { handlers, credentials, calls, machineFaults }: Services,
  request: IncomingMessage,
): Promise<Response> {
  const body = await readBody(request);
  const { service } = await authenticate(request, credentials, body);
  calls.note(request, body);
  const headers = request.headers as Record<string, string>;
  const asked = new Request(`http://127.0.0.1${request.url}`, {
    method: request.method,
    headers,
    body: body.length > 0 ? body : undefined,
  });
  const answer = await getResponse(handlers, asked).catch((error) => Promise.reject(machineFaults.internal(error)));
  if (answer) return answer;
  const missing = `spotcheck's local cloud does not have the service ${service}.`;
  throw speaksQueryProtocol(headers["content-type"])
    ? denied(missing)
    : new ApiError("UnknownOperationException", missing);
}

async function readBody(request: IncomingMessage): Promise<Buffer<ArrayBuffer>> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > LARGEST_BODY)
      throw new ApiError("RequestEntityTooLargeException", `A request may hold ${LARGEST_BODY} bytes at most.`, 413);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
