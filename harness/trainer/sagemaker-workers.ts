import { cp, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { quote } from "shlex";
import { compiledScript, shippedFile } from "../base/package-files.ts";
import { secretsIn } from "../base/secrets.ts";
import { validate } from "../base/validate.ts";
import type { HistoryEvent } from "../history/events.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { type EstimatorOptions, trainingJobSchema } from "../model/training-job.ts";
import type { Backend } from "../sagemaker/launcher/backend.ts";
import { nameFor, prepareRequest } from "../sagemaker/launcher/estimator.ts";
import { recorded } from "../sagemaker/launcher/recording.ts";
import { runOnSageMaker } from "../sagemaker/launcher/sagemaker.ts";
import { isNeverCode } from "../storage/archives.ts";
import type { SourceCode } from "../storage/source-code.ts";
import { isPython, type RunWorkers } from "./workers.ts";

export type WorkerJobOptions = Pick<EstimatorOptions, "image" | "role" | "instanceType" | "maxRunSeconds" | "request">;

/** The `sagemaker` backend: one training job for each attempt, with one instance for each worker. */
export function sagemakerWorkers(backend: Backend, jobOptions: WorkerJobOptions): RunWorkers {
  return async ({ runName, count, code, mailbox, env, signal, onLine }) => {
    const access = await backend.inRegion();
    const sourceDir = scratchFolder("submit");
    try {
      const options = {
        ...jobOptions,
        sourceDir,
        entryPoint: await stage(code, sourceDir),
        baseName: runName,
        instanceCount: count,
      };
      const job = validate(
        trainingJobSchema,
        { ...options, environment: { ...env, SPOTCHECK_MAILBOX: mailbox.uri } },
        "these job options",
      );
      const [name, { timeoutSeconds }] = [nameFor(job), backend.settings];
      const onEvent = (event: HistoryEvent) =>
        event.type === "output" && onLine(Number(event.host.replace("algo-", "")) - 1, event.line);
      const request = await prepareRequest(job, name, {}, { backend, timeoutSeconds }, access.aws);
      const run = await recorded(name, backend, { faults: [], onEvent, secrets: secretsIn(env) }, (recording) =>
        runOnSageMaker(request, { backend, access, recording, timeoutSeconds, signal }),
      );
      return run.status === "Completed"
        ? undefined
        : `${run.name} ended ${run.status}: ${run.description.FailureReason ?? run.description.SecondaryStatus}`;
    } finally {
      await removeFolder(sourceDir);
    }
  };
}

/** The image knows nothing of spotcheck, so the worker client travels with the loop. Returns the entry point. */
async function stage(code: SourceCode, into: string): Promise<string> {
  const copying = {
    recursive: true,
    dereference: true,
    filter: (path: string) => !isNeverCode(path.slice(code.folder.length)),
  };
  for (const entry of code.entries ?? ["."]) await cp(join(code.folder, entry), join(into, entry), copying);
  if (isPython(code)) {
    await cp(shippedFile("worker/spotcheck.py"), join(into, "spotcheck.py"));
    await writeFile(
      join(into, "spotcheck_main.py"),
      `import spotcheck\nspotcheck._run_loop(${JSON.stringify(code.program)})\n`,
    );
    return "spotcheck_main.py";
  }
  const client = join(into, "spotcheck-worker");
  await cp(dirname(compiledScript("worker/main.js")), client, { recursive: true });
  await writeFile(join(client, "package.json"), '{ "type": "module" }');
  await writeFile(
    join(into, "spotcheck_main.sh"),
    `exec node --no-warnings ${basename(client)}/main.js ${quote(code.program)}\n`,
  );
  return "spotcheck_main.sh";
}
