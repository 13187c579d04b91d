import type { z } from "zod";
import { InputError } from "./errors.ts";
import { fieldsAt } from "./known-fields.ts";
import { suggest } from "./nearest.ts";

/** Its message spells the fields of the value as TypeScript does. */
export class FieldsError extends InputError {
  override name = "InputError";
}

/** Parses a user's value, or throws one error that lists everything wrong with it. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, subject: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map((issue) => {
    const known = issue.code === "unrecognized_keys" ? fieldsAt(schema, issue.path) : [];
    const hints = "keys" in issue && known.length > 0 ? issue.keys.map((key) => suggest(key, known)) : [];
    return `  ${[located(issue), [...new Set(hints)].join(" ")].filter(Boolean).join(". ")}`;
  });
  throw new FieldsError(`Cannot use ${subject}:\n${problems.join("\n")}`);
}

const located = (issue: z.core.$ZodIssue): string => [issue.path.join("."), explain(issue)].filter(Boolean).join(": ");

/** Of a value that fits none of its forms, zod says only "Invalid input". */
export function explain(issue: z.core.$ZodIssue): string {
  if (issue.code === "invalid_key") return issue.issues.map(explain).join("; ");
  if (issue.code !== "invalid_union" || issue.message !== "Invalid input" || issue.errors.length === 0)
    return issue.message;
  const reasons = issue.errors.map((form) => form.map(located).join(" and ").replaceAll("Invalid input: ", ""));
  return [...new Set(reasons)].join(", or ");
}

export function isRegExp(source: string): boolean {
  try {
    return Boolean(new RegExp(source));
  } catch {
    return false;
  }
}
