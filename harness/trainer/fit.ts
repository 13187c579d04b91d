import { randomBytes } from "node:crypto";
import { dirname, join } from "node:path";
import type { Clock } from "../base/clock.ts";
import { FaultNotFiredError, InputError, messageOf } from "../base/errors.ts";
import { printProgress } from "../base/progress.ts";
import { mask, maskError, secretsIn, secretsOfDotenv } from "../base/secrets.ts";
import type { RunLog } from "../checkpoints/run-log.ts";
import { HistoryWriter } from "../history/history-file.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { checkFaultsFired } from "../judge/faults-fired.ts";
import { type Fault, isJobFault, isWorkerFault } from "../model/faults.ts";
import type { Backend } from "../sagemaker/launcher/backend.ts";
import { withStorageFaults } from "../sagemaker/launcher/storage-faults.ts";
import { FileStorage } from "../storage/file-storage.ts";
import type { SourceCode } from "../storage/source-code.ts";
import { Attempt, type Fit } from "./attempt.ts";
import { localWorkers } from "./local-workers.ts";
import type { RunSpec, UnstoredOptions } from "./options.ts";
import { type Result, resultOf, TrainingFailedError, warningsOf } from "./result.ts";
import { type Ending, retryAttempts } from "./retries.ts";
import { loadLoop, loopPacking } from "./stored-loop.ts";

/** A run that exists in storage, and what this process adds to it. */
export interface OpenRun {
  name: string;
  spec: RunSpec;
  log: RunLog<RunSpec>;
  unstored: UnstoredOptions;
  /** The loop where it lies on this machine. Without it, the stored one is used. */
  code?: SourceCode;
  secretVariables: Record<string, string>;
}

export async function fitRun(run: OpenRun, backend: Backend, faults: Fault[], signal: AbortSignal): Promise<Result> {
  const { name, log, unstored } = run;
  if (faults.some(isJobFault))
    throw new InputError(
      "A spot interruption or a host fault needs an estimator. For a trainer, use faults.killWorker.",
    );
  const remote = unstored.backend === "sagemaker";
  const secrets = [
    ...backend.secrets,
    ...secretsIn([unstored.environment, run.spec.config, run.secretVariables]),
    ...Object.values(run.secretVariables),
    ...(run.code ? secretsOfDotenv(run.code.folder) : []),
  ];
  // What a stored loop holds was chosen when it was stored, with the repository and the settings of that time.
  const packing = run.code ? loopPacking(unstored, backend.settings) : { whole: true };
  const evidence = join(backend.settings.evidenceDir, `${name}-fit-${randomBytes(3).toString("hex")}`, "history.jsonl");
  const scratch = scratchFolder("fit");
  const history = new HistoryWriter(evidence, secrets);
  const retire = () => retireEvidence(dirname(evidence), backend.settings);

  let ending: Ending & { sinceRestore: number };
  try {
    history.record({ type: "run-started", name, faults });
    const fit: Fit = {
      ...run,
      code: run.code ?? (await loadLoop(run.spec.loop, log.storage, scratch)),
      runWorkers: remote
        ? (await import("./sagemaker-workers.ts")).sagemakerWorkers(backend, unstored.job, packing, secrets)
        : localWorkers(backend),
      mail: remote ? log.storage : new FileStorage(scratch),
      env: { ...unstored.environment, ...run.secretVariables },
      armed: faults.filter(isWorkerFault),
      timeoutSeconds: backend.settings.timeoutSeconds,
      secrets,
      history,
      signal,
    };
    ending = await withStorageFaults(faults, backend, history, () => runAttempts(fit, backend.clock));
    // The store may be what failed, and then that failure is the one to report.
    await tidy(fit, ending).catch((error) => ending.failure || Promise.reject(error));
    for (const message of ending.failure ? [] : warningsOf(log)) {
      history.record({ type: "warning", message });
      printProgress(`warning: ${mask(message, secrets)}`);
    }
    history.record({
      type: "run-ended",
      status: ending.failure ? "Failed" : "Completed",
      reason: ending.failure && describe(ending.failure.cause),
    });
  } catch (error) {
    history.abandon();
    await retire();
    throw maskError(error, secrets);
  } finally {
    await removeFolder(scratch);
  }

  const result = resultOf(log, await history.close().finally(retire), ending.sinceRestore);
  if (ending.failure) {
    const summary = `Training failed on attempt ${ending.attempts}: ${mask(describe(ending.failure.cause), secrets)}`;
    throw new TrainingFailedError(
      `${summary}\nRestore it from ${result.path}\nEvidence: ${evidence}`,
      maskError(ending.failure.cause, secrets),
      result,
    );
  }
  const fired = checkFaultsFired(result.history);
  if (fired.outcome !== "pass") throw new FaultNotFiredError(`${fired.message}\nEvidence: ${evidence}`);
  return result;
}

async function runAttempts(fit: Fit, clock: Clock): Promise<Ending & { sinceRestore: number }> {
  const { spec, log, history, signal } = fit;
  if ("archive" in spec.loop) await log.storage.flush([spec.loop.archive]);
  let latest: Attempt | undefined;
  const runOne = async (number: number) => {
    latest = undefined;
    await log.claim(number === 1 ? spec : undefined);
    latest = new Attempt(fit, number);
    await latest.run();
  };
  const ending = await retryAttempts(runOne, {
    maxFailures: spec.maxFailures,
    clock,
    signal,
    onFailure: (attempt, cause) => history.record({ type: "attempt-failed", attempt, error: describe(cause) }),
  });
  return { ...ending, sinceRestore: latest?.sinceRestore ?? 0 };
}

/** Removes what the attempts left, and records what remains. */
async function tidy({ log, history }: Fit, { failure }: Ending): Promise<void> {
  await log.tidy(failure !== undefined);
  history.record({ type: "checkpoints-found", names: await log.folders() });
}

const describe = (error: unknown) => (error instanceof Error ? `${error.name}: ${messageOf(error)}` : String(error));
