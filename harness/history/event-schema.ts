import { z } from "zod";
import { faultSchema } from "../model/faults.ts";
import type { HistoryEvent } from "./events.ts";

const [text, number] = [z.string(), z.number()];
const onHost = { attempt: number, host: text };
const metric = z.union([number, z.enum(["NaN", "Infinity", "-Infinity"]).transform(Number)]);

const event = <Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) =>
  z.object({ at: number, type: z.literal(type), ...fields });

/** An event as the file holds it. */
export const eventSchema: z.ZodType<HistoryEvent> = z.discriminatedUnion("type", [
  event("run-started", { name: text, faults: z.array(faultSchema) }),
  event("status", { status: text, message: text.optional() }),
  event("attempt-started", { attempt: number, hosts: z.array(text), restoredFiles: number }),
  event("output", { ...onHost, line: text }),
  event("step", { ...onHost, step: number, metrics: z.record(text, metric) }),
  event("file-synced", { ...onHost, path: text, change: z.enum(["uploaded", "deleted"]) }),
  event("host-exited", { ...onHost, code: number }),
  event("iteration", { attempt: number, iteration: number, sinceRestore: number }),
  event("checkpoint", { attempt: number, iteration: number, change: z.enum(["committed", "deleted"]) }),
  event("attempt-failed", { attempt: number, error: text }),
  event("checkpoints-found", { names: z.array(text) }),
  event("fault-fired", { attempt: number.optional(), fault: faultSchema, step: number.optional() }),
  event("run-ended", { status: z.enum(["Completed", "Failed", "Stopped"]), reason: text.optional() }),
]);
