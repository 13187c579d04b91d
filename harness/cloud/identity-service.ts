import { HttpResponse, http, type RequestHandler } from "msw";
import { partitionOf } from "../job/regions.ts";
import { ApiError } from "./api-error.ts";
import { scopeOf } from "./signature.ts";
import { errorElement, xml } from "./xml.ts";

/** STS's `GetCallerIdentity`. Other calls in the query protocol are denied, which clients that probe IAM tolerate. */
export function identityService(account: string): RequestHandler {
  return http.post(
    ({ request }) => speaksQueryProtocol(request.headers.get("content-type")),
    async ({ request }) => {
      const action = new URLSearchParams(await request.text()).get("Action");
      const { region = "", service } = scopeOf(request.headers.get("authorization")) ?? {};
      if (action !== "GetCallerIdentity") {
        return queryError(
          new ApiError("AccessDenied", `spotcheck's local cloud has no ${service} operation ${action}.`, 403),
        );
      }
      const identity = {
        Account: account,
        UserId: "AIDASPOTCHECK",
        Arn: `arn:${partitionOf(region).name}:iam::${account}:user/spotcheck`,
      };
      return HttpResponse.xml(xml({ GetCallerIdentityResponse: { GetCallerIdentityResult: identity } }));
    },
  );
}

export const speaksQueryProtocol = (contentType?: string | null): boolean =>
  contentType?.startsWith("application/x-www-form-urlencoded") ?? false;

export const queryError = (error: ApiError): Response =>
  HttpResponse.xml(xml({ ErrorResponse: errorElement(error) }), { status: error.status });
