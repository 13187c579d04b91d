import { dirname, resolve } from "node:path";
import { type Document, visit } from "yaml";
import { z } from "zod";
import { loadDataFile } from "../base/data-file.ts";
import { InputError, messageOf } from "../base/errors.ts";
import { suggest } from "../base/nearest.ts";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { type CommandLine, parseCommand } from "./command-line.ts";
import { PRESETS, withPresets } from "./presets.ts";
import { type JobFields, type Needs, specSchema } from "./schema.ts";

export interface SpecJob extends JobFields {
  name: string;
  file: string;
  folder: string;
  line: CommandLine;
  needs: Needs;
}

const withoutExtensions = (data: unknown) =>
  typeof data === "object" && data !== null && !Array.isArray(data)
    ? Object.fromEntries(Object.entries(data).filter(([key]) => !key.startsWith("x-")))
    : data;

const checkedSchema = z.preprocess(
  withoutExtensions,
  specSchema.superRefine(({ presets, jobs }, context) => {
    const known = Object.keys({ ...PRESETS, ...presets });
    if (Object.keys(jobs).length === 0)
      context.addIssue({ code: "custom", path: ["jobs"], message: "list at least one job" });
    for (const [name, job] of Object.entries(jobs)) {
      const complain = (message: string, ...path: PropertyKey[]) =>
        context.addIssue({ code: "custom", path: ["jobs", name, ...path], message });
      for (const [index, preset] of job.presets.entries())
        if (!known.includes(preset)) complain(`unknown preset. ${suggest(preset, known)}`, "presets", index);
      if (job.uploadCheckpoints.length > 0 && !job.checkpointDir && !job.command.includes(FOLDER_PLACEHOLDER)) {
        complain(`uploadCheckpoints needs ${FOLDER_PLACEHOLDER} in the command, or a checkpointDir`, "command");
      }
      try {
        for (const command of [job.command, job.verify?.resume ?? ""]) parseCommand(command);
      } catch (error) {
        complain(messageOf(error), "command");
      }
    }
  }),
);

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

  const byName = new Map<string, SpecJob>();
  for (const job of jobs) {
    const other = byName.get(job.name);
    if (other) throw new InputError(`Both ${other.file} and ${job.file} have a job named "${job.name}". Rename one.`);
    byName.set(job.name, job);
  }
  const unknown = names.find((name) => !byName.has(name));
  if (unknown) throw new InputError(`There is no job "${unknown}". ${suggest(unknown, [...byName.keys()])}`);
  return jobs.filter(({ name }) => names.length === 0 || names.includes(name));
}

async function loadFile(file: string): Promise<SpecJob[]> {
  const spec = await loadDataFile(file, checkedSchema, keepAsTyped);
  const presets = { ...PRESETS, ...spec.presets };
  return Object.entries(spec.jobs).map(([name, job]) => {
    const uploadsToWandb = job.uploadCheckpoints.some((target) => /^wandb/i.test(target));
    const needs = withPresets(job, [
      ...job.presets.map((preset) => presets[preset] as Needs),
      ...(uploadsToWandb ? [PRESETS.wandb as Needs] : []),
    ]);
    const folder = resolve(dirname(file), job.referenceDirectory ?? spec.referenceDirectory ?? ".", job.location);
    return { ...job, name, file, folder, needs, line: parseCommand(job.command) };
  });
}
