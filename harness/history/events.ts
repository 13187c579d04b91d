import { z } from "zod";
import { faultSchema } from "../model/faults.ts";
import { PARTS } from "../model/parts.ts";
import { slurmDeedSchema } from "./slurm-deeds.ts";

export type Metrics = Record<string, number>;

/** What a printed counter counts. A `step` is what the program itself calls a step or an iteration. */
const unit = z.enum(["step", "optimizer step", "round", "epoch", "batch", "episode", "timestep", "printed count"]);
export type Unit = z.output<typeof unit>;

const text = z.string();
const number = z.number();
/** JSON has no NaN or Infinity, so the file holds them as text. */
const metric = z.union([number, z.enum(["NaN", "Infinity", "-Infinity"]).transform(Number)]);
/** Attempts count from 1. Each restart begins a new one. */
const onHost = { attempt: number, host: text };

const event = <Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) =>
  z.object({ at: number, type: z.literal(type), ...fields });

/** Stands for a value, or for all the tensors of one name, without holding it. */
export const fingerprintSchema = z.object({
  name: text,
  /** `whole` is also text and flags, and `logged` is a float in a list of records. */
  kind: z.enum(["tensor", "float", "logged", "whole", "bytes"]),
  digest: text,
  /** The norm of its samples. */
  size: number,
  /** A few sums of those. Two values are about as far apart as their sketches. */
  sketch: z.array(number),
  count: number.optional(),
  /** Digests of a few of its numbers, by which the probe's part is known under another name. */
  marks: z.array(text).optional(),
  /** The sum of all of a rank's values, and that of their squares. Given where the number of ranks changes. */
  totals: z.tuple([number, number]).optional(),
  /** Only the probe knows the rest. */
  part: z.enum(PARTS).optional(),
  role: z.enum(["trained", "buffers", "rate", "gradients", "scaler"]).optional(),
  /** A digest of every number, where `digest` is of samples. Taken at a process's first update, and after a save. */
  whole: text.optional(),
  /** A digest of its tensors' types and shapes, and of which of them train. */
  layout: text.optional(),
});

const paths = z.array(text);

/** The paths of its checkpoint that a run touched, by how much that could have told it. */
const footprintSchema = z.object({
  opened: paths,
  looked: paths,
  replaced: paths,
  moved: paths,
  cleared: paths.optional(),
  removed: paths.optional(),
});
export type Footprint = z.output<typeof footprintSchema>;

/** A process, with the signals that it has a handler for. */
const processSchema = z.object({ name: text, command: z.array(text), handles: z.array(text) });

export const eventSchema = z.discriminatedUnion("type", [
  event("run-started", {
    name: text,
    faults: z.array(faultSchema),
    /** The user's pattern for reading the output. */
    metrics: text.optional(),
  }),
  event("status", { status: text, message: text.optional() }),
  /** Something in the job that would go, or went, differently on AWS. */
  event("warning", { message: text }),
  event("attempt-started", {
    attempt: number,
    hosts: z.array(text),
    restoredFiles: number,
    /** A sweep held the program back throughout, to see which of its values follow the clock. */
    slowed: z.boolean().optional(),
    /** Its hosts are plain processes that may write only on their own disks. */
    isConfined: z.boolean().optional(),
  }),
  event("output", { ...onHost, line: text }),
  event("step", { ...onHost, step: number, unit: unit.optional(), metrics: z.record(text, metric) }),
  event("metric-row", {
    ...onHost,
    file: text,
    format: z.enum(["CSV", "JSON lines", "TensorBoard"]),
    values: z.record(text, metric.nullable()),
    /** The file was written anew with this row as it stood before, so the row may be a copy or a step done again. */
    carried: z.boolean().optional(),
  }),
  /** Rows of a restored metric file that no metric file of the checkpoint has any more. A row is known by its counters. */
  event("rows-gone", {
    attempt: number,
    file: text,
    /** How many rows the file had, and how many of those are gone. */
    had: number,
    count: number,
    /** The first that is gone: its index among them, and its counters. */
    index: number,
    counters: z.record(text, number),
  }),
  /** A metric file, save or artifact that the run wrote, and that could not be compared in any way. */
  event("file-unread", {
    attempt: number,
    path: text,
    because: z.enum(["unparsed", "too large", "too many", "no access"]),
    /** The limit that it is past, or the error. */
    detail: text,
  }),
  event("file-synced", {
    ...onHost,
    path: text,
    change: z.enum(["uploaded", "deleted"]),
    /** When the program last wrote it. */
    writtenAt: number.optional(),
  }),
  /** The recording of a sweep kept the state that this change left. */
  event("state-changed", { attempt: number, paths: z.array(text) }),
  event("files-used", {
    attempt: number,
    /** The restored files that it read. */
    read: z.array(text),
    /** How often it opened a file of its checkpoint to write, where that was traced. */
    writes: number.optional(),
    /** The files that it wanted, and that the run before it had written outside the checkpoint. */
    sought: z.array(text).optional(),
    footprint: footprintSchema.optional(),
  }),
  /** A sweep kept the run from these hosts, addresses and sockets. */
  event("unreached", { attempt: number, hosts: z.array(text) }),
  event("artifact", {
    attempt: number,
    path: text,
    digest: text,
    /** Whether this attempt wrote it. */
    written: z.boolean(),
    /** Whether it is restored with the checkpoint. */
    inState: z.boolean(),
    /** It is part of the model that a job ships, and so is compared unasked. */
    isShipped: z.boolean().optional(),
    /** Its keys, as a save's, if it has any. */
    values: z.array(fingerprintSchema).optional(),
  }),
  /** The probe attached to a process, or gave up. */
  event("probe", { ...onHost, rank: number, failure: text.optional() }),
  /** The state just before an optimizer's step, which is counted from the start of the process. */
  event("update", {
    ...onHost,
    rank: number,
    step: number,
    values: z.array(fingerprintSchema),
    batches: z.array(text),
    /** A digest of each of their rows. Given where the number of ranks changes. */
    samples: z.array(text).optional(),
    /** Since the update before, a model was run with no gradients, as in an evaluation. */
    hasEvaluated: z.boolean().optional(),
  }),
  /** The program asked for a `state_dict` after this many updates. A kill may come before the next one. */
  event("saving", { ...onHost, rank: number, step: number, values: z.array(fingerprintSchema) }),
  event("save-read", {
    attempt: number,
    path: text,
    values: z.array(fingerprintSchema),
    failure: text.optional(),
    /** The run went on to overwrite or delete it. */
    superseded: z.boolean().optional(),
  }),
  event("files-kept", {
    attempt: number,
    paths: z.array(text),
    links: z.array(z.object({ path: text, target: text })).optional(),
  }),
  event("slurm", { attempt: number, deed: slurmDeedSchema }),
  /** The scheduler warned the job, while a sweep held the program as if it were in a long save. */
  event("warned", {
    attempt: number,
    signal: text,
    /** Why the program could not finish a save on it. */
    missed: z.enum(["never came", "job ended", "no handler"]).optional(),
    program: processSchema,
    /** The processes that it was started through, the outermost first. */
    through: z.array(processSchema),
  }),
  /** A sweep killed this rank alone. The others then end, and their launcher may start them all anew. */
  event("rank-killed", { attempt: number, rank: number }),
  event("ranks", { attempt: number, change: z.enum(["ended", "started anew"]) }),
  /** A call that a mounted bucket does not allow, and the name of its error. */
  event("mount-refused", { attempt: number, call: text, path: text, error: text }),
  event("cut-off", { attempt: number, because: z.enum(["hang", "runaway"]) }),
  event("host-exited", {
    ...onHost,
    code: number,
    /** It did not end by itself: the platform killed it. */
    wasKilled: z.boolean().optional(),
  }),
  event("iteration", { attempt: number, iteration: number, sinceRestore: number }),
  event("checkpoint", { attempt: number, iteration: number, change: z.enum(["committed", "deleted"]) }),
  event("attempt-failed", { attempt: number, error: text }),
  /** What the store really holds at the end: the names directly under the checkpoint folder. */
  event("checkpoints-found", { names: z.array(text) }),
  event("fault-fired", {
    attempt: number.optional(),
    fault: faultSchema,
    /** The host that it struck, if it struck only one. */
    host: text.optional(),
    step: number.optional(),
    unit: unit.optional(),
    /** The last epoch that had ended. */
    epoch: number.optional(),
  }),
  event("run-ended", { status: z.enum(["Completed", "Failed", "Stopped"]), reason: text.optional() }),
]);

/** One thing that happened in a run. `at` is in epoch milliseconds. */
export type HistoryEvent = z.output<typeof eventSchema>;

type WithoutTime<Event> = Event extends unknown ? Omit<Event, "at"> : never;
export type EventBody = WithoutTime<HistoryEvent>;

/** Everything that happened in one run, in order of time, and the file that holds it. */
export interface History {
  path: string;
  events: HistoryEvent[];
}

export type EventOf<Type extends HistoryEvent["type"]> = Extract<HistoryEvent, { type: Type }>;

export function eventsOf<Type extends HistoryEvent["type"]>(history: History, type: Type): EventOf<Type>[] {
  return history.events.filter((event): event is EventOf<Type> => event.type === type);
}

export const attemptsOf = ({ events }: History): number =>
  events.reduce((most, event) => Math.max(most, ("attempt" in event && event.attempt) || 0), 0);
