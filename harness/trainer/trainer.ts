import { existsSync } from "node:fs";
import { basename } from "node:path";
import { InputError, messageOf } from "../base/errors.ts";
import { datedName } from "../base/names.ts";
import { suggest } from "../base/nearest.ts";
import { secretsIn, secretsOfDotenv } from "../base/secrets.ts";
import { validate } from "../base/validate.ts";
import { RunLog } from "../checkpoints/run-log.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import type { Session } from "../sagemaker/launcher/session.ts";
import { parseLocation } from "../storage/locations.ts";
import type { PackOptions } from "../storage/pack-code.ts";
import { locateCode, type SourceCode } from "../storage/source-code.ts";
import { holdsAny, type Storage } from "../storage/storage.ts";
import { sealConfig, sealedPaths } from "./config-secrets.ts";
import { copyFirstCheckpoint } from "./first-checkpoint.ts";
import { fitRun, type OpenRun } from "./fit.ts";
import {
  type BoostedOptions,
  boostedSchema,
  type DataParallelOptions,
  dataParallelSchema,
  fitSchema,
  type RestoreOptions,
  type RunOptions,
  type RunSpec,
  restoreSchema,
  type TrainerFitOptions,
  type UnstoredOptions,
} from "./options.ts";
import { type Result, type StoredResult, storedResultOf } from "./result.ts";
import { loopPacking, storeLoop } from "./stored-loop.ts";

export interface Trainer {
  /** Stores the run without training it, and returns the URI that `restore` takes. */
  save(): Promise<string>;
  /** Trains from the newest checkpoint. Throws `TrainingFailedError` once the retries are spent. */
  fit(options?: TrainerFitOptions): Promise<Result>;
}

/**
 * Runs a Python or Node loop on several workers.
 * @example await dataParallelTrainer({ loop: "loop.py", numWorkers: 2, storagePath: "runs", maxFailures: 2 }).fit()
 */
export function dataParallelTrainer(given: DataParallelOptions): Trainer {
  const { loop, sourceDir, config, ...options } = validate(dataParallelSchema, given, "these trainer options");
  return newTrainer(options, config, async (run, packing) => {
    const code = await locateCode(loop, sourceDir);
    return { code, loop: await storeLoop(code, run, packing) };
  });
}

/** Trains one XGBoost model across the workers, on the dataset named `train`. Any others are evaluated. */
export const xgboostTrainer = (options: BoostedOptions): Trainer => boostedTrainer("xgboost", options);

/** Trains one LightGBM model across the workers, on the dataset named `train`. Any others are evaluated. */
export const lightgbmTrainer = (options: BoostedOptions): Trainer => boostedTrainer("lightgbm", options);

/** Opens a stored run. The datasets must be given again, and the loop and config may be. */
export async function restore(uri: string, given: RestoreOptions = {}): Promise<Trainer> {
  const { loop, sourceDir, config, numWorkers, maxFailures, ...unstored } = validate(
    restoreSchema,
    given,
    "these restore options",
  );
  const backend = backendFor(unstored, uri);
  const log = await loadRun(await backend.storage(uri));
  const stored = log.spec as RunSpec;
  checkDatasets(Object.keys(unstored.datasets), stored.datasets);
  // Of a library's config, what is not given again is kept.
  const isMerged = "library" in stored.loop;
  const whole = config && (isMerged ? { ...(stored.config as object), ...config } : config);
  const lost = sealedPaths(whole ?? stored.config);
  if (lost.length > 0) {
    const fields = [...new Set(lost.map((path) => path.split(".")[1]))].join(", ");
    const wanted = isMerged ? `\`config: { ${fields} }\`, as the trainer had it` : "the `config` again";
    throw new InputError(
      `Secrets are not stored, and this run had some at ${lost.join(", ")}. Give restore ${wanted}.`,
    );
  }
  if ("library" in stored.loop && loop)
    throw new InputError(`This is a run of the ${stored.loop.library} trainer, whose loop cannot be replaced.`);
  if (sourceDir && !loop) throw new InputError("`sourceDir` needs `loop`: the path of the loop inside it.");

  const code = loop ? await locateCode(loop, sourceDir) : undefined;
  const sealed = whole ? sealConfig(whole, secretsAround(unstored, code)) : { config: stored.config, secrets: {} };
  return trainerOn(backend, async () => {
    const spec = {
      ...stored,
      loop: code ? await storeLoop(code, log.storage, loopPacking(unstored, backend.settings)) : stored.loop,
      config: sealed.config,
      numWorkers: numWorkers ?? stored.numWorkers,
      maxFailures: maxFailures ?? stored.maxFailures,
    };
    return { name: basename(log.storage.uri), spec, log, unstored, code, secretVariables: sealed.secrets };
  });
}

/** What a run has committed so far. It changes nothing, so it needs no datasets and disturbs no trainer. */
export async function openResult(uri: string, { session }: { session?: Session } = {}): Promise<StoredResult> {
  return storedResultOf(await loadRun(await Backend.of(session).storage(uri)));
}

async function loadRun(storage: Storage): Promise<RunLog<RunSpec>> {
  if (!(await RunLog.existsAt(storage))) throw await notARun(storage);
  const log = new RunLog<RunSpec>(storage);
  await log.load();
  return log;
}

/** Whether this is exactly a run's folder. A store that is unreachable or forbidden throws. */
export async function canRestore(uri: string, { session }: { session?: Session } = {}): Promise<boolean> {
  return RunLog.existsAt(await Backend.of(session).storage(uri));
}

function boostedTrainer(library: "xgboost" | "lightgbm", given: BoostedOptions): Trainer {
  const { labelColumn, params, numBoostRound, ...options } = validate(boostedSchema, given, "these trainer options");
  const config = {
    labelColumn,
    params,
    numBoostRound,
    datasets: Object.keys(options.datasets),
    checkpoints: options.checkpoints,
  };
  return newTrainer(options, config, async () => ({ loop: { library } }));
}

function newTrainer(
  options: UnstoredOptions & RunOptions,
  config: unknown,
  prepareLoop: (run: Storage, packing: PackOptions) => Promise<Pick<OpenRun, "code"> & Pick<RunSpec, "loop">>,
): Trainer {
  const {
    name = datedName("run"),
    storagePath,
    numWorkers,
    unsharded,
    fromCheckpoint,
    checkpoints,
    maxFailures,
    hangSeconds,
    ...unstored
  } = options;
  const datasets = Object.keys(unstored.datasets);
  const unknown = unsharded?.find((each) => !datasets.includes(each));
  if (unknown) throw new InputError(`unsharded: there is no dataset "${unknown}". ${suggest(unknown, datasets)}`);
  const backend = backendFor(unstored, storagePath);
  return trainerOn(backend, async () => {
    const log = new RunLog<RunSpec>((await backend.storage(storagePath)).at(name));
    const taken = new InputError(
      `There is already a run at ${log.storage.uri}. Continue it with restore, or choose another name.`,
    );
    if (await RunLog.existsAt(log.storage)) throw taken;
    const { code, loop } = await prepareLoop(log.storage, loopPacking(unstored, backend.settings));
    const sealed = sealConfig(config, secretsAround(unstored, code));
    const spec = {
      loop,
      config: sealed.config,
      datasets,
      unsharded,
      firstCheckpoint: fromCheckpoint
        ? await copyFirstCheckpoint(await backend.storage(fromCheckpoint), log.storage)
        : undefined,
      numWorkers,
      checkpoints,
      maxFailures,
      hangSeconds,
    };
    if (!(await log.create(spec))) throw taken;
    return { name, spec, log, unstored, code, secretVariables: sealed.secrets };
  });
}

/** The secrets that a config may have been made from. */
function secretsAround({ environment }: UnstoredOptions, code: SourceCode | undefined): string[] {
  return [...secretsIn([environment, process.env]), ...(code ? secretsOfDotenv(code.folder) : [])];
}

function trainerOn(backend: Backend, open: () => Promise<OpenRun>): Trainer {
  let opening: Promise<OpenRun> | undefined;
  let isFitting = false;
  const opened = () => {
    opening ??= open().catch((error) => {
      opening = undefined;
      throw error;
    });
    return opening;
  };
  return {
    save: async () => (await opened()).log.storage.uri,
    fit: (options = {}) =>
      backend.track(async (closing) => {
        const { faults, signal } = validate(fitSchema, options, "these fit options");
        if (isFitting) throw new InputError("This trainer is fitting already. Wait for that fit to end.");
        isFitting = true;
        try {
          return await fitRun(await opened(), backend, faults, signal ? AbortSignal.any([closing, signal]) : closing);
        } finally {
          isFitting = false;
        }
      }),
  };
}

function backendFor({ backend, session }: UnstoredOptions, uri: string): Backend {
  if (parseLocation(uri).scheme !== "s3" && backend === "sagemaker") {
    throw new InputError(`SageMaker's workers cannot reach ${uri}. Use an s3:// storage path.`);
  }
  return Backend.of(session);
}

function checkDatasets(given: string[], stored: string[]): void {
  const missing = stored.filter((key) => !given.includes(key));
  const unexpected = given.filter((key) => !stored.includes(key));
  const problems = Object.entries({ Missing: missing, Unexpected: unexpected }).flatMap(([title, keys]) =>
    keys.length ? [`${title}: ${keys.join(", ")}.`] : [],
  );
  if (problems.length > 0)
    throw new InputError(`Datasets are not stored, so restore needs the same keys again. ${problems.join(" ")}`);
}

async function notARun(storage: Storage): Promise<InputError> {
  const location = parseLocation(storage.uri);
  const absence = location.scheme === "file" && !existsSync(location.path) ? "it does not exist" : "it is empty";
  const cause = await holdsAny(storage).then(
    (holds) => (holds ? "it holds files, but no run. Give the run's own folder, as in `result.path`" : absence),
    messageOf,
  );
  return new InputError(`Cannot restore ${storage.uri}: ${cause}.`);
}
