// The runs that explain a finding. They are stepped through line by line, so none of them counts as showing one.
import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type Trace, traceOf } from "../../history/trace.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { EMPTY_STATE, isObject, type State } from "../media/state.ts";
import { restartLaunchOf } from "../options.ts";
import type { Change } from "../plan/life.ts";
import type { RecordedProgram } from "../record/record.ts";
import { Recorder } from "../record/recorder.ts";
import type { Running, RunOrder } from "../run/order.ts";
import { watchdog } from "../run/watchdog.ts";
import { type Notes, readNotes } from "./notes.ts";

export interface Stepping extends Running {
  recording: RecordedProgram;
}

export interface Stepped {
  trace: Trace;
  /** One for each process. */
  notes: Notes[];
}

/** Values of the run that saved, which a restart is given when it comes to a line for the `visits`th time. */
export interface Repair {
  rank: number;
  frames: [file: string, line: number][];
  detail: string;
  visits: number;
  /** An iterator has the number of items to skip in place of a digest. */
  values: [name: string, digest: string][];
}

/** Without one, only the uses of files are noted. */
export interface Window {
  /** The update that closes it, counted from the start of the process. None for a program with no updates. */
  seam?: number;
  /** The folder for the values that a restart may be given. */
  values: string;
}

/** What stepping may add to a run. */
const SECONDS_OF_STEPPING = 3;

/** A path of a state, as the program sees it. */
export const wholePathOf = (path: string, { location }: Running["places"]): string =>
  isObject(path) ? path : resolve(location, path);

export async function runSaver(sweep: Stepping, state = EMPTY_STATE, window?: Window) {
  const recorder = window && new Recorder(state);
  const order = { purpose: "stepped-save", state, isReference: true, watchers: recorder && [recorder] };
  const stepped = await step(sweep, order, { role: "saver", ...window, hasWindow: Boolean(window) });
  return { ...stepped, changes: (recorder?.changes ?? []) as Change[] };
}

export function runRestart(
  sweep: Stepping,
  state: State,
  how: Partial<Window> & { repairs?: Repair[]; isCold?: boolean },
) {
  const { isCold, ...window } = how;
  const order = { purpose: window.repairs ? "repaired" : "stepped-restart", state };
  return step(sweep, order, { role: "restart", ...window, hasWindow: true }, isCold);
}

async function step(sweep: Stepping, order: Omit<RunOrder, "launch">, asked: object, isCold = false): Promise<Stepped> {
  const { places, options, recording } = sweep;
  const { launch, dialect, coldSeconds } = recording;
  const folder = scratchFolder("diagnosis", places.exchange);
  // Restarts that are to be compared with each other must have their sets in one order.
  const diagnosis = { folder, hashSeed: order.isReference ? undefined : "1" };
  const folders = [places.location, ...Object.keys(launch.elsewhere ?? {})];
  const state = [...order.state.keys()].map((path) => wholePathOf(path, places));
  await writeFile(join(folder, "order.json"), JSON.stringify({ ...asked, folders, state }));
  const watchers = [...(order.watchers ?? []), watchdog(dialect, options, coldSeconds + SECONDS_OF_STEPPING)];
  const { history } = await sweep.run({
    ...order,
    launch: { ...(order.isReference ? launch : restartLaunchOf(launch, options)), warm: launch.warm && !isCold },
    watchers,
    diagnosis,
  });
  return { trace: traceOf(history, dialect), notes: await readNotes(folder) };
}

/** A run from the beginning that shows which lines write which files. It is made once, whoever asks first. */
export function saverOnce(sweep: Stepping): () => Promise<Stepped> {
  let saver: Promise<Stepped> | undefined;
  return () => {
    saver ??= runSaver(sweep);
    return saver;
  };
}
