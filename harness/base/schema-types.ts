import type { z } from "zod";

/**
 * `true` only if the schema takes exactly the declared type. Written as `true satisfies Accepts<typeof schema, Options>`,
 * it stops the build when a field is added to, dropped from or changed in only one of the two.
 */
export type Accepts<Schema extends z.ZodType, Declared> =
  Same<z.input<Schema>, Declared> extends true ? Same<FieldPaths<z.input<Schema>>, FieldPaths<Declared>> : false;

type Same<A, B> = [A, B] extends [B, A] ? true : false;

/** Assignability overlooks an optional field that one side lacks, so the names are compared too, four levels down. */
type FieldPaths<T, Levels extends unknown[] = []> = Levels["length"] extends 4
  ? never
  : T extends readonly (infer Item)[]
    ? FieldPaths<Item, [...Levels, unknown]>
    : T extends object
      ? PathsUnder<T, keyof T & string, [...Levels, unknown]>
      : never;

type PathsUnder<T, Key extends keyof T & string, Levels extends unknown[]> = Key extends unknown
  ? NameOf<Key> | `${NameOf<Key>}.${FieldPaths<T[Key], Levels>}`
  : never;

/** A record's keys would otherwise make its paths plain `string`, which matches any. */
type NameOf<Key extends string> = string extends Key ? "*" : Key;
