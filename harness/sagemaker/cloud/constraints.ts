import { z } from "zod";
import { isSecretName } from "../../base/secrets.ts";
import { ApiError } from "./api-error.ts";

// Schemas whose messages are worded as AWS words its constraints.

const atMost = (limit: number) => `have length less than or equal to ${limit}`;
const atLeast = (limit: number) => `have length greater than or equal to ${limit}`;

export function text(min: number, max: number, pattern?: string) {
  // A failed length check stops there, so a pattern never sees a huge input.
  const sized = z
    .string()
    .min(min, atLeast(min))
    .max(max, { error: atMost(max), abort: true });
  return pattern
    ? sized.regex(
        new RegExp(`^(?:${pattern})$`, pattern.includes("\\p{") ? "u" : ""),
        `satisfy regular expression pattern: ${pattern}`,
      )
    : sized;
}

export const list = <Item extends z.ZodType>(item: Item, min: number, max: number) =>
  z.array(item).min(min, atLeast(min)).max(max, atMost(max));

export const map = (key: z.ZodString, value: z.ZodString, max: number) =>
  z.record(key, value).refine((entries) => Object.keys(entries).length <= max, atMost(max));

export const integer = (min: number, max = 2 ** 31 - 1) =>
  z.int().min(min, `have value greater than or equal to ${min}`).max(max, `have value less than or equal to ${max}`);

export const oneOf = <const Word extends string>(...words: [Word, ...Word[]]) =>
  z.enum(words, `satisfy enum value set: [${words.join(", ")}]`);

export function parseRequest<Schema extends z.ZodType>(
  schema: Schema,
  body: unknown,
  errorType = "ValidationException",
): z.output<Schema> {
  const parsed = schema.safeParse(body, { reportInput: true });
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(describe);
  throw new ApiError(
    errorType,
    `${problems.length} validation error${problems.length > 1 ? "s" : ""} detected: ${problems.join("; ")}`,
  );
}

function describe(issue: z.core.$ZodIssue): string {
  const isMapEntry = ["Environment", "HyperParameters"].includes(String(issue.path[0]));
  const path = issue.path.map((part, depth) => {
    if (typeof part === "number") return `${part + 1}.member`;
    return isMapEntry && depth > 0 ? String(part) : String(part).replace(/^./, (first) => first.toLowerCase());
  });
  const hidden = typeof issue.input === "object" || isMapEntry || path.some(isSecretName);
  const shown = hidden ? "" : `'${String(issue.input).slice(0, 300)}' `;
  const value = issue.input == null ? "null " : shown;
  let constraint = issue.code === "invalid_key" ? issue.issues[0]?.message : issue.message;
  if (issue.code === "invalid_type") constraint = `be of type ${issue.expected}`;
  if (issue.input == null) constraint = "not be null";
  return `Value ${value}at '${path.join(".")}' failed to satisfy constraint: Member must ${constraint}`;
}
