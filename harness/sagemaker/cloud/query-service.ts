import { randomUUID } from "node:crypto";
import { HttpResponse, http, type RequestHandler } from "msw";
import { Markup, markup } from "../../base/markup.ts";
import { ApiError, errorElement } from "./api-error.ts";
import type { ScenarioPlayer } from "./scenario-player.ts";
import { SESSION_TOKEN, scopeOf } from "./signature.ts";

/** Who asks. Only credentials from `AssumeRole` come with a session token. */
export interface Caller {
  region: string;
  sessionToken?: string;
}

/** Operation name to what answers it. Every value of the form is text, or a list of texts. */
export type QueryOperations = Record<string, (form: unknown, caller: Caller) => object>;

/** One AWS service that takes a form and answers in XML, picked out by the name that the request was signed for. */
export function queryService(name: string, operations: QueryOperations, player: ScenarioPlayer): RequestHandler {
  const scopeIn = (request: Request) => scopeOf(request.headers.get("authorization"));
  return http.post(
    ({ request }) => speaksQueryProtocol(request.headers.get("content-type")) && scopeIn(request)?.service === name,
    async ({ request }) => {
      const form = new URLSearchParams(await request.text());
      const action = form.get("Action") ?? "";
      const region = scopeIn(request)?.region ?? "";
      const sessionToken = request.headers.get(SESSION_TOKEN) ?? undefined;
      try {
        if (!Object.hasOwn(operations, action)) {
          const has = Object.keys(operations).join(", ");
          throw denied(`spotcheck's local cloud has no ${name} operation ${action}. It has: ${has}.`);
        }
        if (player.throttles(action, region)) throw new ApiError("Throttling", "Rate exceeded");
        const result = operations[action]?.(withLists(form), { region, sessionToken });
        const reply = { [`${action}Result`]: result, ResponseMetadata: { RequestId: randomUUID() } };
        if (player.losesReply(action, region)) return HttpResponse.error();
        return HttpResponse.xml(asXml({ [`${action}Response`]: reply }).text);
      } catch (error) {
        if (error instanceof ApiError) return queryError(error);
        throw error;
      }
    },
  );
}

/** The answer to what is missing here, because clients that probe their permissions carry on after it. */
export const denied = (message: string): ApiError => new ApiError("AccessDenied", message, 403);

export const speaksQueryProtocol = (contentType?: string | null): boolean =>
  contentType?.startsWith("application/x-www-form-urlencoded") ?? false;

export const queryError = (error: ApiError): Response =>
  HttpResponse.xml(markup`<ErrorResponse>${errorElement(error)}</ErrorResponse>`.text, { status: error.status });

/** A list travels as `Name.member.1`, `Name.member.2` and so on. */
function withLists(form: URLSearchParams): object {
  const lists = new Map<string, string[]>();
  for (const [key, value] of form) {
    const [, name] = /^(\w+)\.member\.\d+$/.exec(key) ?? [];
    if (name) lists.set(name, [...(lists.get(name) ?? []), value]);
  }
  return Object.fromEntries([...form, ...lists]);
}

function asXml(value: unknown): Markup {
  if (value instanceof Date) return new Markup(value.toISOString());
  if (Array.isArray(value)) return markup`${value.map((member) => asXml({ member }))}`;
  if (typeof value !== "object" || value === null) return markup`${String(value)}`;
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return markup`${members.map(([name, member]) => markup`<${name}>${asXml(member)}</${name}>`)}`;
}
