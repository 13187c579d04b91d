import { randomUUID } from "node:crypto";
import { HttpResponse, http, type RequestHandler } from "msw";
import { ApiError } from "./api-error.ts";
import type { ScenarioPlayer } from "./scenario-player.ts";
import { scopeOf } from "./signature.ts";

/** Operation name to what answers it. The region is the one that the caller signed for. */
export type Operations = Record<string, (body: unknown, region: string) => unknown>;

/** One AWS service that speaks JSON 1.1, picked out by its `X-Amz-Target` prefix. */
export function jsonService(
  title: string,
  targetPrefix: string,
  operations: Operations,
  scenarioPlayer?: ScenarioPlayer,
): RequestHandler {
  const targetOf = (request: Request) => request.headers.get("x-amz-target")?.split(".") ?? [];
  return http.post(
    ({ request }) => targetOf(request)[0] === targetPrefix,
    async ({ request }) => {
      const name = targetOf(request)[1] ?? "";
      try {
        if (!Object.hasOwn(operations, name)) {
          const has = Object.keys(operations).join(", ");
          throw new ApiError(
            "UnknownOperationException",
            `spotcheck's local cloud has no ${title} operation ${name}. It has: ${has}.`,
          );
        }
        const body = await request
          .json()
          .catch(() => Promise.reject(new ApiError("SerializationException", "The body is not JSON.")));
        const region = scopeOf(request.headers.get("authorization"))?.region ?? "";
        if (scenarioPlayer?.throttles(name, region)) throw new ApiError("ThrottlingException", "Rate exceeded");
        const answer = await operations[name]?.(body, region);
        return scenarioPlayer?.losesReply(name, region) ? HttpResponse.error() : reply(answer);
      } catch (error) {
        if (error instanceof ApiError) return jsonError(error);
        throw error;
      }
    },
  );
}

/** SageMaker's own errors spell the field with a capital, and a strict client reads no other. */
const WITH_CAPITAL = ["ResourceInUse", "ResourceLimitExceeded", "ResourceNotFound"];

export const jsonError = ({ type, message, status, fields }: ApiError): Response =>
  reply({ __type: type, [WITH_CAPITAL.includes(type) ? "Message" : "message"]: message, ...fields }, status);

function reply(body: unknown, status = 200): Response {
  const headers = { "content-type": "application/x-amz-json-1.1", "x-amzn-requestid": randomUUID() };
  return new HttpResponse(JSON.stringify(body), { status, headers });
}
