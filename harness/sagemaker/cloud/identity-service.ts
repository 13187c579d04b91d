import { HttpResponse, http, type RequestHandler } from "msw";
import { markup } from "../../base/markup.ts";
import { partitionOf } from "../../model/regions.ts";
import { ApiError, errorElement } from "./api-error.ts";
import { scopeOf } from "./signature.ts";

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
      const arn = `arn:${partitionOf(region).name}:iam::${account}:user/spotcheck`;
      const identity = markup`<Account>${account}</Account><UserId>AIDASPOTCHECK</UserId><Arn>${arn}</Arn>`;
      const result = markup`<GetCallerIdentityResult>${identity}</GetCallerIdentityResult>`;
      return HttpResponse.xml(markup`<GetCallerIdentityResponse>${result}</GetCallerIdentityResponse>`.text);
    },
  );
}

export const speaksQueryProtocol = (contentType?: string | null): boolean =>
  contentType?.startsWith("application/x-www-form-urlencoded") ?? false;

export const queryError = (error: ApiError): Response =>
  HttpResponse.xml(markup`<ErrorResponse>${errorElement(error)}</ErrorResponse>`.text, { status: error.status });
