import type { z } from "zod";
import { InputError } from "./errors.ts";

/** Parses a user's value, or throws one error that lists everything wrong with it. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, subject: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(
    ({ path, message }) => `  ${[path.join("."), message].filter(Boolean).join(": ")}`,
  );
  throw new InputError(`Cannot use ${subject}:\n${problems.join("\n")}`);
}
