import { readFile } from "node:fs/promises";
import { quote } from "shlex";
import { shippedFile } from "../base/package-files.ts";
import { validate } from "../base/validate.ts";
import type { HistoryEvent } from "../history/events.ts";
import { trainingJobSchema } from "../model/training-job.ts";
import { uploadCode } from "../sagemaker/aws/uploads.ts";
import type { Backend } from "../sagemaker/launcher/backend.ts";
import { codeStorageOf, nameFor, prepareRequest, requireUsableImage } from "../sagemaker/launcher/estimator.ts";
import { recorded } from "../sagemaker/launcher/recording.ts";
import { runOnSageMaker } from "../sagemaker/launcher/sagemaker.ts";
import { splitVariables, whileHandingOver } from "../sagemaker/launcher/secret-variables.ts";
import type { PackOptions } from "../storage/pack-code.ts";
import type { SourceCode } from "../storage/source-code.ts";
import { HANDOVER_VARIABLE, primeInHex } from "../worker/handover.ts";
import type { WorkerJobOptions } from "./options.ts";
import { isPython, NODE_WORKER, type RunWorkers } from "./workers.ts";

/** The `sagemaker` backend: one training job for each attempt, with one instance for each worker. */
export function sagemakerWorkers(
  backend: Backend,
  jobOptions: WorkerJobOptions,
  packing: PackOptions,
  secrets: string[],
): RunWorkers {
  requireUsableImage(jobOptions, backend.settings);
  return async ({ runName, count, code, mailbox, env, signal, onLine }) => {
    const access = await backend.inRegion();
    const { timeoutSeconds } = backend.settings;
    const { open, secret } = splitVariables(env, secrets);
    const handover = mailbox.at("handover");
    const { entryPoint, extraFiles } = await workerClientFor(code, secret !== undefined);
    const options = {
      ...jobOptions,
      entryPoint,
      baseName: runName,
      instanceCount: count,
      environment: { ...open, SPOTCHECK_MAILBOX: mailbox.uri, ...(secret && { [HANDOVER_VARIABLE]: handover.uri }) },
    };
    const job = validate(trainingJobSchema, options, "these job options");
    const name = nameFor(job);
    const sourceDir = await uploadCode(code, await codeStorageOf(job, name, access.aws), { ...packing, extraFiles });
    const request = await prepareRequest({ ...job, sourceDir }, name, {}, { backend, timeoutSeconds }, access.aws);

    const onEvent = (event: HistoryEvent) => {
      if (event.type === "output") onLine(rankOf(event.host), event.line);
    };
    const run = await whileHandingOver(secret, handover, count, (failed) =>
      recorded(name, backend, { faults: [], onEvent, secrets }, (recording) =>
        runOnSageMaker(request, {
          backend,
          access,
          recording,
          timeoutSeconds,
          signal: AbortSignal.any([signal, failed]),
        }),
      ),
    );
    if (run.status === "Completed") return undefined;
    return `${run.name} ended ${run.status}: ${run.description.FailureReason ?? run.description.SecondaryStatus}`;
  };
}

const rankOf = (host: string) => Number(host.replace("algo-", "")) - 1;

interface WorkerClient {
  entryPoint: string;
  extraFiles: Record<string, string | Buffer>;
}

/** The image knows nothing of spotcheck, so the worker client travels with the loop. */
async function workerClientFor(code: SourceCode, hasSecrets: boolean): Promise<WorkerClient> {
  if (isPython(code)) {
    const receive = `import os, spotcheck_handover\nos.environ.update(spotcheck_handover.receive_variables(os.environ.pop("${HANDOVER_VARIABLE}"), 0x${primeInHex()}))\n`;
    return {
      entryPoint: "spotcheck_main.py",
      extraFiles: {
        "spotcheck.py": await readFile(shippedFile("worker/spotcheck.py")),
        ...(hasSecrets && { "spotcheck_handover.py": await readFile(shippedFile("worker/spotcheck_handover.py")) }),
        "spotcheck_main.py": `${hasSecrets ? receive : ""}import spotcheck\nspotcheck._run_loop(${JSON.stringify(code.program)})\n`,
      },
    };
  }
  return {
    entryPoint: "spotcheck_main.sh",
    extraFiles: {
      "spotcheck-worker.cjs": await readFile(NODE_WORKER),
      "spotcheck_main.sh": `exec node spotcheck-worker.cjs ${quote(code.program)}\n`,
    },
  };
}
