import { z } from "zod";

interface JsonSchema {
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | boolean;
  items?: JsonSchema;
  anyOf?: JsonSchema[];
}

/** The names that an object at this path may have. */
export function fieldsAt(schema: z.ZodType, path: PropertyKey[]): string[] {
  const choices = (node: JsonSchema | boolean | undefined): JsonSchema[] =>
    typeof node === "object" ? (node.anyOf?.flatMap(choices) ?? [node]) : [];
  const root = choices(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }) as JsonSchema);
  const found = path.reduce(
    (nodes, part) =>
      nodes.flatMap((node) => choices(node.properties?.[String(part)] ?? node.items ?? node.additionalProperties)),
    root,
  );
  return found.flatMap((node) => Object.keys(node.properties ?? {}));
}
