// A job on AWS outlives the process that started it, and is billed until it is stopped. So each is noted in a folder
// before it is created, and a process that is told to end stops those that are still there.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SpotcheckError } from "../../base/errors.ts";
import { compiledScript } from "../../base/package-files.ts";
import { scratchFolder } from "../../hosts/reaper.ts";

export interface JobNote {
  region: string;
  name: string;
  runId: string;
  /** The tag that tells this request's job from another of the same name. */
  requestId: string;
  /** Until the create is answered, the job may or may not come to exist. */
  isCreated?: boolean;
}

export const NOTE_ENDING = ".json";
/** While this file is in the folder, no job may be started. */
const CLOSED = "closed";
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const LONGEST_STOP_MS = 60_000;

let ownFolder: string | undefined;
let sharedFolder: string | undefined;
let signalled = new AbortController();

/** From now on this process stops the jobs that are noted in the returned folder before it ends. */
export function guardJobs(): string {
  if (ownFolder) return ownFolder;
  ownFolder = scratchFolder("started-jobs");
  for (const signal of SIGNALS) listenFor(signal);
  process.on("exit", () => stopStartedJobs("The process is ending"));
  return ownFolder;
}

/** For a test worker, which gets no signal if it is a thread and no time if it is a process: the runner guards its jobs. */
export function leaveJobsTo(folder: string | undefined): void {
  sharedFolder = folder;
}

const folderForNotes = () => sharedFolder ?? guardJobs();

/** Aborts at the next signal, so that a program which handles that itself does not go on to another region or attempt. */
export function nextSignal(): AbortSignal {
  folderForNotes();
  return signalled.signal;
}

/** Call it before the create is sent. */
export function noteJob(job: JobNote): { created(): void; forget(): void } {
  const folder = folderForNotes();
  const file = join(folder, job.requestId + NOTE_ENDING);
  const write = (note: JobNote) => {
    writeFileSync(`${file}.new`, JSON.stringify(note));
    renameSync(`${file}.new`, file);
  };
  const forget = () => rmSync(file, { force: true });
  write(job);
  // The guard closes first and reads then, so either it finds the note or this finds the folder closed.
  if (existsSync(join(folder, CLOSED))) {
    forget();
    throw new SpotcheckError(`${job.name} was not started, since this run is ending.`);
  }
  return { created: () => write({ ...job, isCreated: true }), forget };
}

/** It blocks, so that nothing is launched meanwhile and it works in an `exit` listener. */
export function stopStartedJobs(because: string): void {
  if (!ownFolder || !existsSync(ownFolder)) return;
  writeFileSync(join(ownFolder, CLOSED), "");
  if (!readdirSync(ownFolder).some((name) => name.endsWith(NOTE_ENDING))) return;
  // In a session of its own, where a second Ctrl-C does not reach it.
  const options = { detached: true, timeout: LONGEST_STOP_MS, stdio: ["ignore", "ignore", "inherit"] };
  spawnSync(
    process.execPath,
    [compiledScript("sagemaker/launcher/stop-jobs-main.js"), ownFolder, because],
    options as object,
  );
}

function listenFor(signal: NodeJS.Signals): void {
  // It is gone by the time the other listeners run, since some end the process only if they are the last.
  process.prependOnceListener(signal, () => {
    // A second signal would otherwise end this process before its jobs are stopped.
    const holdOn = () => {};
    process.on(signal, holdOn);
    stopStartedJobs(`Got ${signal}`);
    process.off(signal, holdOn);
    if (process.listenerCount(signal) === 0) return void process.kill(process.pid, signal);
    signalled.abort(new SpotcheckError(`The process got ${signal}, and its SageMaker jobs were stopped.`));
    signalled = new AbortController();
    rmSync(join(ownFolder as string, CLOSED), { force: true });
    setImmediate(() => listenFor(signal));
  });
}
