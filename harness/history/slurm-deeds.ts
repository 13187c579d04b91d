// What the stand-ins for SLURM's commands tell of a run. python/slurm writes these.
import { z } from "zod";

const text = z.string();
const texts = z.array(text);
/** The value of a `--signal`, and its line if it is a directive. */
const signalOption = z.object({ spelling: text, line: z.number().optional() });
const deed = <Did extends string, Facts extends z.ZodRawShape>(did: Did, facts: Facts) =>
  z.object({ did: z.literal(did), ...facts });

export const slurmDeedSchema = z.discriminatedUnion("did", [
  deed("accepted", {
    /** None for a script from the input, or from `--wrap`. */
    script: text.optional(),
    id: z.number(),
    /** How often it has come back, under this id or another. */
    restarts: z.number(),
    tasks: z.number(),
    /** What the last `--signal` asks for. It is for the shell if any has `B:`, and `withB` lists those. */
    warning: signalOption
      .extend({ signal: text, seconds: z.number(), isForShell: z.boolean(), withB: z.array(signalOption) })
      .optional(),
    mayRequeue: z.boolean(),
    appendsOutput: z.boolean(),
    /** What the real sbatch would refuse the file for: its `encoding`, `line ends` or `first line`. */
    flaws: texts,
    /** The directives that SLURM passes over. */
    unreadLines: z.array(z.number()),
  }),
  deed("refused", { command: text, reason: text }),
  /** These have no effect in a sweep. */
  deed("left out", { command: text, options: texts }),
  deed("loaded", { modules: texts }),
  deed("asked for a requeue", {}),
  /** `env` has the variables that the script had set by then. */
  deed("submitted itself", { words: texts, cwd: text, env: z.record(text, text) }),
  deed("submitted another", { script: text.optional() }),
  /** Told only in a restart, where the date is a later one. */
  deed("read the date", { words: texts, printed: text }),
]);

export type SlurmDeed = z.output<typeof slurmDeedSchema>;

export type AcceptedJob = Extract<SlurmDeed, { did: "accepted" }>;

export const deedsOf = <Did extends SlurmDeed["did"]>(deeds: readonly SlurmDeed[], did: Did) =>
  deeds.filter((each): each is Extract<SlurmDeed, { did: Did }> => each.did === did);
