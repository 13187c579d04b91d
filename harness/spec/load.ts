import { dirname, join, resolve } from "node:path";
import { type Document, visit } from "yaml";
import { z } from "zod";
import { loadDataFile } from "../base/data-file.ts";
import { InputError, messageOf } from "../base/errors.ts";
import { groupBy } from "../base/group-by.ts";
import { suggest } from "../base/nearest.ts";
import { maskDeep } from "../base/secrets.ts";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { declaredOptions } from "../model/verify-options.ts";
import { type CommandLine, parseCommand } from "./command-line.ts";
import { secretsOfJob } from "./job-secrets.ts";
import { type Combination, type Complain, describeCombination, expandMatrix } from "./matrix.ts";
import { PRESETS, withPresets } from "./presets.ts";
import { type JobFields, type Needs, specSchema } from "./schema.ts";

export interface SpecJob extends JobFields {
  /** For a job of a matrix, this ends with its values. */
  name: string;
  /** The name under `jobs`, which those of one matrix share. */
  key: string;
  /** Its values of the matrix, with secrets masked. */
  combination?: Combination;
  /** Its folder among a run's evidence, which is fit for any command line that the key is. */
  evidenceName: string;
  file: string;
  folder: string;
  line: CommandLine;
  needs: Needs;
}

const NUMBERS_OF_VERIFY: string[] = declaredOptions.flatMap(([name, { spelling }]) =>
  spelling === "number" ? name : [],
);

const withoutExtensions = (data: unknown) =>
  typeof data === "object" && data !== null && !Array.isArray(data)
    ? Object.fromEntries(Object.entries(data).filter(([key]) => !key.startsWith("x-")))
    : data;

const checkedSchema = z.preprocess(
  withoutExtensions,
  specSchema.transform((spec, context) => {
    const known = Object.keys({ ...PRESETS, ...spec.presets });
    if (Object.keys(spec.jobs).length === 0)
      context.addIssue({ code: "custom", path: ["jobs"], message: "list at least one job" });
    const jobs = Object.entries(spec.jobs).flatMap(([key, job]) => {
      // Each combination of a matrix would repeat a mistake.
      const told = new Set<string>();
      const complain: Complain = (message, ...path) => {
        const id = JSON.stringify([path, message]);
        if (!told.has(id)) context.addIssue({ code: "custom", path: ["jobs", key, ...path], message });
        told.add(id);
      };
      const expanded = expandMatrix(job, complain);
      const all = expanded.map(({ fields }) => fields);
      for (const fields of all) checkJob(fields, known, complain);
      checkApart(all, complain);
      return expanded.map((each, index) => ({ ...each, key, number: index + 1 }));
    });
    return { ...spec, jobs };
  }),
);

function checkJob(job: JobFields, presets: string[], complain: Complain): void {
  for (const [index, preset] of job.presets.entries())
    if (!presets.includes(preset)) complain(`unknown preset. ${suggest(preset, presets)}`, "presets", index);
  if (job.uploadCheckpoints.length > 0 && !job.checkpointDir && !job.command.includes(FOLDER_PLACEHOLDER))
    complain(`uploadCheckpoints needs ${FOLDER_PLACEHOLDER} in the command, or a checkpointDir`, "command");
  for (const [name, value] of Object.entries(job.verify ?? {}))
    if (NUMBERS_OF_VERIFY.includes(name) && typeof value === "string")
      complain("expected a number, since this job has no matrix", "verify", name);
  try {
    for (const command of [job.command, job.verify?.resume ?? "", job.verify?.resumeAs ?? ""]) parseCommand(command);
  } catch (error) {
    complain(messageOf(error), "command");
  }
}

/** Jobs of one matrix that saved to one place would overwrite, or resume from, each other's checkpoints. */
function checkApart(jobs: JobFields[], complain: Complain): void {
  const places = {
    uploadCheckpoints: jobs.flatMap((job) => [...new Set(job.uploadCheckpoints)].filter((to) => /^s3:/i.test(to))),
    // A sweep alone works on a private copy.
    checkpointDir: jobs.flatMap(({ referenceDirectory = ".", location, checkpointDir, verify, uploadCheckpoints }) =>
      checkpointDir && (!verify || uploadCheckpoints.length > 0)
        ? resolve(referenceDirectory, location, checkpointDir)
        : [],
    ),
  };
  for (const [field, all] of Object.entries(places))
    if (new Set(all).size < all.length)
      complain(`several jobs of the matrix would save here. Tell them apart with \${{ matrix.NAME }} in it`, field);
}

function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value !== "symbol" && typeof node.value !== "string" && node.source) node.value = node.source;
    },
  });
}

/** The jobs of these files: all of them, or those with these names. */
export async function loadJobs(files: string[], names: string[] = []): Promise<SpecJob[]> {
  const loaded = await Promise.allSettled([...new Set(files)].map(loadFile));
  const mistakes = loaded.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
  if (mistakes.length > 0) throw new InputError(mistakes.join("\n"));
  const jobs = loaded.flatMap((result) => (result.status === "fulfilled" ? result.value : []));

  const byKey = new Map<string, SpecJob>();
  for (const job of jobs) {
    const other = byKey.get(job.key);
    if (other && other.file !== job.file)
      throw new InputError(`Both ${other.file} and ${job.file} have a job named "${job.key}". Rename one.`);
    byKey.set(job.key, job);
  }
  const known = [...new Set(jobs.flatMap(({ key, name }) => [key, name]))];
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) throw new InputError(`There is no job "${unknown}". ${suggest(unknown, known)}`);
  return jobs.filter(({ key, name }) => names.length === 0 || names.includes(key) || names.includes(name));
}

async function loadFile(file: string): Promise<SpecJob[]> {
  const spec = loadDataFile(file, checkedSchema, keepAsTyped);
  const presets = { ...PRESETS, ...spec.presets };
  const jobs = spec.jobs.map(({ key, number, fields: job, values }): SpecJob => {
    const uploadsToWandb = job.uploadCheckpoints.some((target) => /^wandb/i.test(target));
    const needs = withPresets(job, [
      ...job.presets.map((preset) => presets[preset] as Needs),
      ...(uploadsToWandb ? [PRESETS.wandb as Needs] : []),
    ]);
    const folder = resolve(dirname(file), job.referenceDirectory ?? spec.referenceDirectory ?? ".", job.location);
    const single = { ...job, name: key, key, evidenceName: key, file, folder, needs, line: parseCommand(job.command) };
    if (!values) return single;
    const combination = maskDeep(values, secretsOfJob(single, { ...process.env, ...job.env }));
    const name = `${key} (${describeCombination(combination)})`;
    return { ...single, name, combination, evidenceName: join(key, String(number)) };
  });
  // Masks can make two names alike.
  for (const alike of groupBy(jobs, ({ name }) => name).values())
    if (alike.length > 1) for (const [index, job] of alike.entries()) job.name += ` ${index + 1}`;
  return jobs;
}
