import { z } from "zod";

interface JsonSchema {
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | boolean;
  items?: JsonSchema;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
}

/** The names that an object may have in place of those refused, which another kind of object there might take. */
export function fieldsAt(schema: z.ZodType, { path, keys }: { path: PropertyKey[]; keys: string[] }): string[] {
  const choices = (node: JsonSchema | boolean | undefined): JsonSchema[] =>
    typeof node === "object" ? ((node.anyOf ?? node.oneOf)?.flatMap(choices) ?? [node]) : [];
  const root = choices(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }) as JsonSchema);
  const found = path.reduce(
    (nodes, part) =>
      nodes.flatMap((node) => choices(node.properties?.[String(part)] ?? node.items ?? node.additionalProperties)),
    root,
  );
  return [...new Set(found.flatMap((node) => Object.keys(node.properties ?? {})))].filter((key) => !keys.includes(key));
}
