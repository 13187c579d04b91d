// What python/site/spotcheck_watch leaves of each restart of a real job. docs/formats-and-limits.md describes the folder.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { hasCode, InputError, messageOf } from "../base/errors.ts";
import { PARTS } from "../model/parts.ts";
import { fingerprintSchema } from "./events.ts";

const VERSION = 1;

const { number, string: text, array: list } = z;
const part = z.enum(PARTS);
const flag = z.boolean().optional();
/** Under JAX, a restart's value `isUnread` if its arrays are not among those that it read from files. */
const fingerprints = list(fingerprintSchema.extend({ isUnread: flag }));
/** `digest` is of the line's text. */
const site = z.object({ file: text(), line: number(), digest: text() }).nullish();
const saveId = z.object({ start: number(), step: number() });
/** A moment of the job: when it was, and how much training lay behind it. */
const place = z.object({ at: number(), steps: number(), ms: number() });

const save = saveId.extend({
  ...place.shape,
  /** The parts that the program took for it. That is not known if it was killed before it had written them. */
  holds: list(part).optional(),
  /** Digests of the stacks that it was made from. */
  routes: list(text()).default([]),
  site,
  isFinished: z.boolean(),
  /** The process ended after it, as on a warning signal. */
  isLast: flag,
  /** An earlier restart went on from it. */
  wasUsed: z.boolean(),
});

const rank = z.object({
  rank: number(),
  /** The files that it read, and with a `part`, each `state_dict` that it loaded. An object that is gone has no name. */
  loads: list(z.object({ site, part: part.optional(), name: text().nullish(), isInPlace: flag })),
  /** The program's names for the objects that have a `load_state_dict`. */
  objects: z.record(text(), part),
  got: fingerprints,
});

const pairedRank = rank.extend({
  from: saveId,
  wanted: fingerprints,
  batches: z.tuple([list(text()), list(text())]),
  /** The state that training began with, and the generators at the first updates of the run that saved. */
  origin: z.object({ values: fingerprints, batches: list(text()) }),
  early: list(fingerprints),
  limits: list(z.enum(["no later update", "another rank's save", "other ranks", "split otherwise"])),
});

/** It matches no recorded save. `olderSave` is its optimizer's count of steps, if that is below all of theirs. */
const loneRank = rank.extend({ isNew: z.boolean(), olderSave: number().optional() });

const resumeSchema = z.object({
  version: z.literal(VERSION),
  at: number(),
  /** Rank 0, and those of the others that differ most. */
  ranks: list(z.union([pairedRank, loneRank])).min(1),
  rankCount: number(),
  ranksSeen: number(),
  /** The newest first. */
  saves: list(save),
  reached: place.nullable(),
  /** It was checked as it was about to save, before any update. */
  isBeforeSave: flag,
});

export type Site = NonNullable<z.output<typeof site>>;
export type WatchedSave = z.output<typeof save>;
export type PairedRank = z.output<typeof pairedRank>;
export type LoneRank = z.output<typeof loneRank>;
/** `start` counts the job's starts from 1. */
export type WatchedResume = z.output<typeof resumeSchema> & { start: number; wasStopped: boolean };
export type UnreadResume = { start: number; unread: "not checked" | "damaged" | "newer" };

/** The starts that came as far as an update. */
export function startsIn(folder: string): number[] {
  try {
    const numbers = readdirSync(folder).flatMap((name) => /^start-(\d{4,})$/.exec(name)?.[1] ?? []);
    return numbers.map(Number).sort((a, b) => a - b);
  } catch (error) {
    const why = hasCode(error, "ENOENT") ? "there is no such folder" : messageOf(error);
    throw new InputError(
      `Cannot read the records in ${folder}: ${why}. A watched PyTorch or JAX job makes it at its first update.`,
    );
  }
}

export function readResume(folder: string, start: number): WatchedResume | UnreadResume {
  const read = (kind: string) =>
    readFileSync(join(folder, `start-${String(start).padStart(4, "0")}`, `step-0.rank-0.${kind}.json`), "utf8");
  let resume: z.output<typeof resumeSchema>;
  try {
    const text = read("resume");
    if (!text) return { start, unread: "not checked" };
    const record = JSON.parse(text);
    if (record.version > VERSION) return { start, unread: "newer" };
    resume = resumeSchema.parse(record);
  } catch (error) {
    return { start, unread: hasCode(error, "ENOENT") ? "not checked" : "damaged" };
  }
  try {
    return { ...resume, start, wasStopped: JSON.parse(read("verdict")).stops === true };
  } catch {
    // The job is still waiting for it, or was killed meanwhile.
    return { ...resume, start, wasStopped: false };
  }
}
