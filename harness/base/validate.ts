import type { z } from "zod";
import { InputError } from "./errors.ts";
import { fieldsAt } from "./known-fields.ts";
import { suggest } from "./nearest.ts";

type Spelling = (field: string) => string;

/** Says what is wrong with the fields of a value. Its message spells them as TypeScript does. */
export class FieldsError extends InputError {
  override name = "InputError";
  /** The message for a caller who spells fields in another way, as Python does. */
  readonly spelled: (spell: Spelling) => string;

  constructor(spelled: (spell: Spelling) => string) {
    super(spelled((field) => field));
    this.spelled = spelled;
  }
}

/** Parses a user's value, or throws one error that lists everything wrong with it. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, subject: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  throw new FieldsError((spell) =>
    [`Cannot use ${subject}:`, ...issues.map((issue) => problemOf(schema, issue, spell))].join("\n  "),
  );
}

function problemOf(schema: z.ZodType, issue: z.core.$ZodIssue, spell: Spelling): string {
  // Deeper in a path may come the user's own words, such as the names of variables.
  const path = issue.path.map((part, depth) => (depth === 0 ? spell(String(part)) : part));
  if (issue.code !== "unrecognized_keys") return located({ ...issue, path });
  const keys = issue.keys.map(spell);
  const known = fieldsAt(schema, issue).map(spell);
  const hints = known.length > 0 ? keys.map((key) => suggest(key, known)) : [];
  const message = `Unrecognized key${keys.length > 1 ? "s" : ""}: ${keys.map((key) => `"${key}"`).join(", ")}`;
  return [located({ ...issue, path, message }), [...new Set(hints)].join(" ")].filter(Boolean).join(". ");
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
