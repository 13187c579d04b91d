import { join, resolve } from "node:path";
import { InputError } from "../base/errors.ts";
import { type Dialect, readCurve } from "../history/curve.ts";
import { ML_ROOT } from "../hosts/host.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Settings } from "../model/settings.ts";
import { uniqueJobName } from "../sagemaker/aws/job-names.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import { JobFailedError, JobTimeoutError } from "../sagemaker/launcher/run.ts";
import { openSessionWith } from "../sagemaker/launcher/session.ts";
import { uploadFolder } from "../storage/folders.ts";
import { packCode } from "../storage/pack-code.ts";
import { commandFor } from "./command.ts";
import type { Program } from "./program.ts";
import type { Restarter } from "./restarts.ts";

/** What an instance is billed for beyond the program itself: pulling the image and moving data. */
export const JOB_OVERHEAD_SECONDS = 180;
const ENTRY_POINT = "spotcheck_restart.sh";

/** Runs each restart as a training job, with the working folder as its code and the state as its checkpoints. */
export async function sagemakerRestarter(
  program: Program,
  dialect: Dialect,
  seconds: number,
  settings: Settings,
): Promise<Restarter & { close(): Promise<void> }> {
  const { options } = program;
  const [session, scratch] = [await openSessionWith(settings, {}), scratchFolder("remote")];
  const base = `s3://${await session.defaultBucket()}/${uniqueJobName("verify")}`;
  const storage = await Backend.of(session).storage(base);

  await packCode({ folder: options.cwd }, join(scratch, "code.tar.gz"), {
    leaveOut: (path) => /(^|\/)(node_modules|\.?venv)$/.test(path),
    // Each word arrives in a variable of its own, so that no shell reads it.
    extraFiles: { [ENTRY_POINT]: `eval "exec $SPOTCHECK_WORDS"\n` },
  });
  await storage.upload(join(scratch, "code.tar.gz"), "code.tar.gz");
  const inputs: Record<string, string> = {};
  for (const [name, path] of Object.entries(options.channels))
    inputs[name] = await session.upload(resolve(options.cwd, path));

  // This machine's PATH means nothing there.
  const { PATH: _, ...ownVariables } = options.env;

  const restarter = {
    jobs: options.jobs,
    seconds: seconds + (settings.target === "aws" ? JOB_OVERHEAD_SECONDS : 1),
    left: options.maxJobs ?? 0,
    close: () => session.close().finally(() => removeFolder(scratch)),
    async restart({ snapshot }: Parameters<Restarter["restart"]>[0]) {
      if (restarter.left-- < 1) throw new InputError("The sweep has used up --max-jobs.");
      const name = `state-${restarter.left}`;
      await program.store.restore(snapshot, join(scratch, name));
      await uploadFolder(join(scratch, name), storage.at(name)).finally(() => removeFolder(join(scratch, name)));
      const words = commandFor(options, snapshot, `${ML_ROOT}/checkpoints`).map(
        (word, index) => [`SPOTCHECK_W${index}`, word] as const,
      );
      const environment = {
        WANDB_MODE: "offline",
        PYTHONUNBUFFERED: "1",
        ...ownVariables,
        ...Object.fromEntries(words),
        SPOTCHECK_WORDS: words.map(([variable]) => `"$${variable}"`).join(" "),
      };
      const job = session.estimator({
        entryPoint: ENTRY_POINT,
        sourceDir: `${base}/code.tar.gz`,
        baseName: "verify",
        checkpointUri: `${base}/${name}`,
        environment,
      });
      const run = await job.fit(inputs).catch((error) => {
        if (error instanceof JobTimeoutError) return undefined;
        if (error instanceof JobFailedError && error.run.description.FailureReason?.startsWith("AlgorithmError"))
          return error.run;
        throw error;
      });
      const output = Buffer.from(
        run?.logs.join("\n").replace(/\nReporting training (SUCCESS|FAILURE).*/s, "") ?? "",
      ).toString("latin1");
      return {
        code: run?.status === "Completed" ? 0 : 1,
        cutOff: run ? undefined : ("hang" as const),
        points: readCurve(output, dialect),
        artifacts: {},
        tail: program.tailOf(output),
      };
    },
  };
  return restarter;
}
