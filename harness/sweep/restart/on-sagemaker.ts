import { join, resolve } from "node:path";
import { InputError } from "../../base/errors.ts";
import { type EventBody, eventsOf, type History } from "../../history/events.ts";
import { isClosingLine, opensBanner, ToolkitLines } from "../../history/reader/toolkit-lines.ts";
import { traceOf } from "../../history/trace.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { FOLDER_PLACEHOLDER } from "../../model/placeholders.ts";
import type { Settings } from "../../model/settings.ts";
import { uniqueJobName } from "../../sagemaker/aws/job-names.ts";
import { CHECKPOINT_PATH } from "../../sagemaker/contract/tree.ts";
import { Backend } from "../../sagemaker/launcher/backend.ts";
import { requireUsableImage } from "../../sagemaker/launcher/estimator.ts";
import { JobFailedError, JobTimeoutError, type Run } from "../../sagemaker/launcher/run.ts";
import { whileHandingOver } from "../../sagemaker/launcher/secret-variables.ts";
import { openSessionWith } from "../../sagemaker/launcher/session.ts";
import { uploadFolder } from "../../storage/folders.ts";
import { packCode } from "../../storage/pack-code.ts";
import { HANDOVER_VARIABLE } from "../../worker/handover.ts";
import type { State } from "../media/state.ts";
import type { Observer } from "../outcome.ts";
import type { Start } from "../plan/crash-point.ts";
import type { RecordedProgram } from "../record/record.ts";
import { commandFor, sourcesOf } from "../run/command.ts";
import type { LaunchOptions } from "../run/launch-options.ts";
import { ON_HOST } from "../run/live-history.ts";
import type { Rig } from "../run/rig.ts";
import { commandVariables, FOLDER_VARIABLE, RUN_COMMAND } from "./remote-command.ts";
import { LOAD_PROBE, probeEventsOf, probeFiles } from "./remote-probe.ts";
import { RECEIVE_SECRETS, receiverFiles, withoutSecrets } from "./remote-secrets.ts";

/** What an instance is billed for beyond the program itself: pulling the image and moving data. */
const JOB_OVERHEAD_SECONDS = 180;
const SCRIPT = "spotcheck_restart.sh";
/** The toolkit installs `requirements.txt` for a Python entry point, and not for a shell script. */
const ENTRY_POINT = "spotcheck_restart.py";

/** Runs each restart as a training job, with the working folder as its code and the state as its checkpoints. */
export async function sagemakerRestarter(sweep: Rig & Observer, recording: RecordedProgram, settings: Settings) {
  const { options, store, tell } = sweep;
  const { dialect, coldSeconds, launch } = recording;
  const { maxJobs: jobs = 0 } = options;
  const { instanceType, target, timeoutSeconds } = settings;
  const [hours, mostHours] = [(jobs * (coldSeconds + JOB_OVERHEAD_SECONDS)) / 3600, (jobs * timeoutSeconds) / 3600];
  tell({ is: "remote", jobs, instanceType, isLocalCloud: target !== "aws", hours, mostHours });
  requireUsableImage({}, settings);
  const isProbed = options.probe && !launch.unprobed && recording.trace.inside.updates.size > 0;
  const scratch = scratchFolder("remote");
  // First, since the packer may refuse, and an open session would keep the process alive.
  await packCode({ folder: options.cwd }, join(scratch, "code.tar.gz"), {
    gitIgnored: { unlessRead: sourcesOf(recording.run.end.workReads ?? []) },
    also: settings.packAlso,
    progress: (message) => tell({ is: "packed", message }),
    extraFiles: {
      [ENTRY_POINT]: `import os\nos.execv("/bin/sh", ["sh", "${SCRIPT}"])\n`,
      [SCRIPT]: RECEIVE_SECRETS + (isProbed ? LOAD_PROBE : "") + RUN_COMMAND,
      ...receiverFiles(),
      ...(isProbed && probeFiles()),
    },
  });
  const uploadMarkers = options.uploadMarkers && settings.uploadMarkers;
  // The local cloud would load the probe by itself, which AWS does not.
  const session = await openSessionWith({ ...settings, probe: false, uploadMarkers }, {});
  const base = `s3://${await session.defaultBucket()}/${uniqueJobName("verify")}`;
  const backend = Backend.of(session);
  // Each job has a history of its own, beside the sweep's.
  backend.secrets.push(...sweep.secrets);
  const storage = await backend.storage(base);

  await storage.upload(join(scratch, "code.tar.gz"), "code.tar.gz");
  const inputs: Record<string, string> = {};
  for (const [name, path] of Object.entries(options.channels))
    inputs[name] = await session.upload(resolve(options.cwd, path));

  let left = jobs;
  async function run(state: State): Promise<History> {
    if (left-- < 1) throw new InputError("The sweep has used up --max-jobs.");
    sweep.timeUp.throwIfAborted();
    const name = `state-${left}`;
    const folder = join(scratch, name);
    await store.restore(state, folder);
    await uploadFolder(folder, storage.at(name)).finally(() => removeFolder(folder));
    const { open, secret } = environmentFor(sweep, state, settings, launch);
    const handover = storage.at(`handover/${name}`);
    const job = session.estimator({
      entryPoint: ENTRY_POINT,
      sourceDir: `${base}/code.tar.gz`,
      baseName: "verify",
      checkpointUri: `${base}/${name}`,
      environment: {
        ...open,
        [FOLDER_VARIABLE]: CHECKPOINT_PATH,
        ...(secret && { [HANDOVER_VARIABLE]: handover.uri }),
      },
    });
    const ended = await whileHandingOver(secret, handover, 1, (signal) =>
      job.fit(inputs, { signal: AbortSignal.any([signal, sweep.timeUp]) }),
    ).catch(runThatFailed);
    return historyOf(sweep, ended, ended && isProbed ? await probeEventsOf(ended, session) : []);
  }

  return {
    jobs: options.jobs,
    seconds: coldSeconds + (target === "aws" ? JOB_OVERHEAD_SECONDS : 1),
    canSlow: false,
    left: () => left,
    run,
    restart: async ({ state }: Start) => traceOf(await run(state), dialect),
    close: () => session.close().finally(() => removeFolder(scratch)),
  };
}

function environmentFor({ options, secrets }: Rig, state: State, { target }: Settings, launch: LaunchOptions) {
  // This machine's PATH means nothing there.
  const { PATH: _, ...own } = options.env;
  const fillIn = (value: string) => value.replaceAll(FOLDER_PLACEHOLDER, CHECKPOINT_PATH);
  const filledIn = Object.entries(own).map(([name, value]) => [name, fillIn(value)]);
  const env = { WANDB_MODE: "offline", PYTHONUNBUFFERED: "1", ...Object.fromEntries(filledIn) };
  const words = commandFor(options, state, CHECKPOINT_PATH, launch);
  const pieces = commandVariables(words, CHECKPOINT_PATH);
  // The sweep's own local cloud shows its jobs to no one, and their Python may lack the boto3 that a handover needs.
  if (target === "local") return { open: { ...env, ...pieces }, secret: undefined };
  return withoutSecrets(env, words, pieces, secrets);
}

/** Nothing, for a job that ran out of time. Any failure that is not the program's own is thrown. */
function runThatFailed(error: unknown): Run | undefined {
  if (error instanceof JobTimeoutError) return undefined;
  if (error instanceof JobFailedError && error.run.description.FailureReason?.startsWith("AlgorithmError"))
    return error.run;
  throw error;
}

/** The job as a run of the sweep: the program's own output, without the toolkit's. */
function historyOf(sweep: Rig, job: Run | undefined, probed: EventBody[]): Promise<History> {
  const { name, writer } = sweep.newHistory("job");
  writer.record({ type: "run-started", name, faults: [], metrics: sweep.options.metrics, at: 0 });
  const toolkit = new ToolkitLines();
  const output = job ? eventsOf(job.history, "output") : [];
  // What pip printed comes before the banner. A job that never got that far is shown whole.
  const banner = output.findIndex(({ line }) => opensBanner(line));
  for (const event of output.slice(Math.max(0, banner))) {
    const line = toolkit.programsPartOf(event.line);
    if (line) writer.record({ ...event, ...ON_HOST, line });
    if (isClosingLine(event.line)) break;
  }
  for (const event of probed) writer.record(event);
  for (const event of job?.history.events ?? [])
    if (event.type === "save-read" || event.type === "file-unread" || (event.type === "artifact" && event.isShipped))
      writer.record({ ...event, attempt: 1 });
  if (!job) writer.record({ type: "cut-off", attempt: 1, because: "hang" });
  const code = job?.status === "Completed" ? 0 : 1;
  writer.record({ type: "host-exited", ...ON_HOST, code });
  writer.record({ type: "run-ended", status: code === 0 ? "Completed" : "Failed" });
  return writer.close();
}
