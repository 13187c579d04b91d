// How a trainer's driver and its workers talk: JSON files in a mailbox, which is a local folder or an S3 prefix.
// spotcheck.py is the other implementation of the workers' side.

/** `assignment.json`, written before the workers start. */
export interface Assignment {
  worldSize: number;
  /** Each secret in it is replaced by `{"$secret": VARIABLE}`, with `"json": true` if the variable holds it as JSON. */
  config: unknown;
  /** A rank's rows are in `shards/<index in this list>-<rank>.json`. */
  datasets: string[];
  runUri: string;
  /** The iteration of the checkpoint that is restored, or 0. */
  iteration: number;
  checkpoint?: { folder: string; files: string[] };
  /** A checkpoint goes to `checkpoint_<iteration in six digits><folderSuffix>`. */
  folderSuffix: string;
  /** Upload only the checkpoints of iterations that this divides. 0 is none. */
  uploadEvery: number;
  faults: { kind: string; rank?: number; atIteration: number; midSave?: boolean }[];
}

/** `up/<rank>-<turn>.json`. In each turn every rank sends one, and `down/<turn>.json` answers them all. */
export type Message =
  | { type: "ready" }
  | { type: "report"; metrics: Record<string, unknown>; uploaded: SavedFile[] }
  | { type: "digests"; digests: (string | null)[] }
  // The driver passes the text on unread: as a JavaScript number, a 64-bit seed would be rounded and 1.0 become 1.
  | { type: "gather"; text: string }
  | { type: "done" };

export interface SavedFile {
  name: string;
  size: number;
}

/** `ready` and `done` get no answer. */
export interface Answer {
  /** What every rank gave to a gather. */
  texts?: string[];
  /** Several ranks saved these files. The report ends only after each has sent its SHA-256 of them, or null for one it lacks. */
  digestsOf?: string[];
}

/** `notes/<any name>.json`, left by a worker that is about to fail. `at` is in epoch milliseconds. */
export type Note =
  | { type: "error"; at: number; rank: number; name: string; message: string; trace: string }
  | { type: "fault"; at: number; index: number };

/** The longer a side has waited, the less often it looks. */
export function pauseAfter(waitedMs: number, remote: boolean): number {
  return remote ? Math.min(Math.max(waitedMs / 8, 5), 2000) : Math.min(Math.max(waitedMs / 20, 1), 25);
}
