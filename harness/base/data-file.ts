import { closeSync, openSync, readSync } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import type { Document } from "yaml";
import type { z } from "zod";
import { InputError, messageOf } from "./errors.ts";
import { fieldsAt } from "./known-fields.ts";
import { suggest } from "./nearest.ts";
import { explain } from "./validate.ts";
import { lookalikesIn, parseYaml, yaml } from "./yaml-document.ts";

const LARGEST_FILE = 256 * 1024;
const MOST_PROBLEMS = 50;
const MOST_ALIAS_EXPANSIONS = 1000;

/** Reads a user's YAML or JSON file. Every mistake in it is reported with its line and field. */
export function loadDataFile<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
  adjust?: (document: Document) => void,
): z.output<Schema> {
  const { LineCounter } = yaml();
  const lines = new LineCounter();
  const text = readText(path);
  const at = (offset = 0) => `${path}:${lines.linePos(offset).line}`;
  const document = parseYaml(text, path, lines);

  let data: unknown;
  try {
    adjust?.(document);
    data = document.toJS({ maxAliasCount: MOST_ALIAS_EXPANSIONS }) ?? {};
  } catch (error) {
    throw new InputError(
      `${path}: ${messageOf(error)}. Aliases must name an earlier anchor, and may expand ${MOST_ALIAS_EXPANSIONS} times at most.`,
    );
  }
  const parsed = schema.safeParse(data, { reportInput: true });
  if (parsed.success) return parsed.data;

  const problems = parsed.error.issues.slice(0, MOST_PROBLEMS).flatMap((issue) => {
    const report = (field: PropertyKey[], message: string) =>
      [at(offsetOf(document, field)), field.join("."), message].filter(Boolean).join(": ");
    if (issue.code === "unrecognized_keys") {
      const known = fieldsAt(schema, issue);
      return issue.keys
        .slice(0, MOST_PROBLEMS)
        .map((key) => report([...issue.path, key], `unknown field. ${suggest(key, known)}`));
    }
    if (issue.code === "invalid_value" && issue.values.map(String).includes(issue.input as string))
      return report(issue.path, `write ${issue.input} without quotes`);
    if (issue.code === "invalid_value" && typeof issue.input === "string")
      return report(issue.path, `"${issue.input}" is not valid. ${suggest(issue.input, issue.values.map(String))}`);
    return report(
      issue.path,
      issue.code === "invalid_type" && issue.input == null ? "this field is required" : explain(issue),
    );
  });
  throw new InputError([...lookalikesIn(text, path), ...problems.slice(0, MOST_PROBLEMS)].join("\n"));
}

/** Text as editors save it: UTF-8, or the encoding that its byte order mark names, with any line ends. */
function readText(path: string): string {
  const buffer = Buffer.alloc(LARGEST_FILE + 1);
  let bytes: Buffer;
  try {
    const file = openSync(path, "r");
    try {
      bytes = buffer.subarray(0, readSync(file, buffer));
    } finally {
      closeSync(file);
    }
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
  if (bytes.length > LARGEST_FILE) throw new InputError(`${path} is larger than ${LARGEST_FILE / 1024} KiB. Split it.`);
  // Not the library's `legacyHookDecode`: it replaces bytes that it cannot read, which would change a command silently.
  const decoder = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true });
  try {
    return decoder.decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new InputError(`${path} is neither UTF-8 nor UTF-16. Save it as UTF-8.`);
  }
}

/** Where a field is written, or else its nearest parent. */
function offsetOf(document: Document, field: PropertyKey[]): number | undefined {
  const { isAlias, isCollection, isMap, isNode, isScalar } = yaml();
  let node: unknown = document.contents;
  let offset: number | undefined;
  for (const part of field) {
    if (isAlias(node)) node = node.resolve(document);
    if (!isCollection(node) || !node.has(part)) break;
    const key = isMap(node) ? node.items.find((pair) => isScalar(pair.key) && pair.key.value === part)?.key : undefined;
    node = node.get(part, true);
    const written = key ?? node;
    if (isNode(written)) offset = written.range?.[0];
  }
  return offset;
}
