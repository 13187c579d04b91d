import { z } from "zod";
import { isRegExp } from "../base/validate.ts";
import { declaredOptions, type VerifyOptions } from "../model/verify-options.ts";

/** How GitHub Actions names a value of the matrix. */
export const MATRIX_VALUE = /\$\{\{\s*matrix\.([\w-]+)\s*\}\}/g;

// Scalars are read as the text that was typed, so that `1.10` stays `1.10`. Numbers and flags are made from that text.
const text = z.string().min(1);
const flag = z.union([z.boolean(), z.stringbool()], "expected true or false");
const number = z.union(
  [
    z.number(),
    z
      .string()
      .regex(/^\d+(\.\d+)?$/)
      .transform(Number),
    // It is checked once the value stands in its place.
    z.string().regex(new RegExp(`^${MATRIX_VALUE.source}$`), "expected a number"),
  ],
  "expected a number",
);
const variable = z.string().regex(/^[A-Za-z_]\w*$/, "a variable's name has only letters, digits and _");
const listOf = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((value) => (value == null || Array.isArray(value) ? (value ?? []) : [value]), z.array(item)).default([]);
const mapOf = <Value extends z.ZodType>(key: z.ZodString, value: Value) =>
  z
    .record(key, value)
    .nullish()
    .transform((map) => map ?? {});
/** `true` stands for all the defaults, and `false` for none of it. */
const switchable = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .preprocess((value) => {
      const isOn = flag.safeParse(value).data;
      return isOn === undefined ? value : isOn ? {} : undefined;
    }, z.strictObject(shape).optional())
    .meta({ anyOf: [{ type: "boolean" }, { type: "object" }], type: undefined })
    .optional();

const pattern = text.refine(isRegExp, "expected a regular expression");

const requirement = z.strictObject({
  hint: z.string().optional(),
  fallback: listOf(z.union([variable, z.strictObject({ command: text, match: pattern.optional() })])),
  skipOnSlurm: flag.default(false),
});

const needs = {
  requires: mapOf(
    variable,
    z.preprocess((value) => value ?? {}, requirement),
  ),
  programs: listOf(text),
  virtualEnv: flag.default(false),
  aws: flag.default(false),
  wandb: switchable({ private: flag.default(false) }),
};

export const needsSchema = z.strictObject({ ...needs, presets: listOf(text) });

const SPELLINGS = {
  text: text.optional(),
  command: text.optional(),
  list: listOf(text),
  pairs: mapOf(text, text),
  switch: flag.optional(),
  number: number.optional(),
};

/** The job's own fields give these. */
type FromTheJob = "command" | "cwd" | "env" | "checkpointDir";

/** The options of `verify` as a spec file has them, where a command is one text. */
type VerifyFields = Omit<VerifyOptions, FromTheJob | "resume" | "resumeAs"> & { resume?: string; resumeAs?: string };

function verifyFields() {
  const own = declaredOptions.filter(([name, { flag }]) => flag && name !== "checkpointDir");
  const fields = Object.fromEntries(own.map(([name, { spelling }]) => [name, SPELLINGS[spelling]]));
  return fields as unknown as {
    [Name in keyof Required<VerifyFields>]: z.ZodOptional<z.ZodType<NonNullable<VerifyFields[Name]>>>;
  };
}

const scalar = z
  .union([z.string(), z.number(), z.boolean(), z.null()], "expected text or a number")
  .transform((value) => String(value ?? ""));

const combinations = listOf(
  z.record(variable, scalar).refine((values) => Object.keys(values).length > 0, "give at least one name and its value"),
);
const axis = z
  .array(scalar, "expected a list of values, such as [1, 2]")
  .min(1, "list at least one value")
  .refine((values) => new Set(values).size === values.length, "a value is listed twice; remove one");
const matrix = z
  .object({ include: combinations, exclude: combinations })
  .catchall(axis)
  .superRefine((lists, context) => {
    for (const name of Object.keys(lists))
      for (const { message } of variable.safeParse(name).error?.issues ?? [])
        context.addIssue({ code: "custom", path: [name], message });
  });

export const jobSchema = needsSchema.extend({
  command: text
    .refine((command) => !command.includes("\0"), "it holds a NUL character, which no command can; remove it")
    .refine(
      (command) => !/^\s*[^ \t\n"']*\u00a0/.test(command),
      "it holds a no-break space, as text from a web page may; type a plain one",
    ),
  location: z.string().default("."),
  referenceDirectory: text.optional(),
  env: mapOf(variable, scalar),
  matrix: matrix.optional(),
  checkpointDir: text.optional(),
  uploadCheckpoints: listOf(
    z.string().regex(/^(s3:\/\/[^/]+.*|wandb(:\/\/.+)?)$/i, "expected s3://bucket/prefix, wandb or wandb://project"),
  ),
  sagemaker: z
    .strictObject({ role: text.optional(), image: text.optional(), regions: listOf(text), data: listOf(text) })
    .optional(),
  verify: switchable(verifyFields()),
});

export const specSchema = z.strictObject({
  $schema: z.string().optional(),
  version: z.literal([1, "1", "1.0"], "this release reads version 1").optional(),
  referenceDirectory: text.optional(),
  presets: mapOf(text, z.strictObject(needs)),
  jobs: z.record(
    z.string().regex(/^[\p{L}\p{N}_][\p{L}\p{N}_ .-]{0,99}$/u, "a job's name has only letters, digits, spaces and _.-"),
    jobSchema,
  ),
});

export type Needs = z.output<z.ZodObject<typeof needs>>;
export type Requirement = z.output<typeof requirement>;
export type JobFields = z.output<typeof jobSchema>;
export type Matrix = z.output<typeof matrix>;

/** For editors. */
export const specJsonSchema = () => ({
  ...z.toJSONSchema(specSchema, { io: "input" }),
  title: "spotcheck spec file",
  patternProperties: { "^x-": {} },
});
