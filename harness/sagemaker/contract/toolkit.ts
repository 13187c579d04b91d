import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { delimiter } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { countGpus } from "../../hosts/gpus.ts";
import { ML_ROOT } from "../../hosts/host.ts";
import type { FolderSync } from "../../storage/folder-sync.ts";
import { joinUri } from "../../storage/locations.ts";
import { openStorage } from "../../storage/open-storage.ts";
import { runEntryPoint } from "./entry-point.ts";
import { failureOf, UserError } from "./failures.ts";
import { PYTORCH_MODULE, runFrameworkModule } from "./framework-module.ts";
import type { ScriptContext } from "./script.ts";
import { entryKind, fetchCode, installCode } from "./submitted-code.ts";
import { logLine } from "./toolkit-log.ts";
import { readTrainingEnvironment, type TrainingEnvironment } from "./training-environment.ts";
import { type Tree, treeAt } from "./tree.ts";

const INTERMEDIATE_INTERVAL_MS = 200;

/** The first process of a host: does the training toolkit's job, and returns the container's exit code. */
export async function train(env: NodeJS.ProcessEnv): Promise<number> {
  const tree = treeAt(env.SAGEMAKER_BASE_DIR ?? ML_ROOT);
  const running: ScriptContext["running"] = new Set();
  let intermediate: FolderSync | undefined;
  const flush = async () =>
    intermediate?.flush().catch((error) => console.error(`Intermediate output was not synced: ${messageOf(error)}`));
  process.on("SIGTERM", () => {
    if (env.SPOTCHECK_FORWARD_SIGTERM === "true") {
      for (const script of running) void script.signal("SIGTERM");
    }
    // SIGKILL follows, and leaves no time for this.
    void flush();
  });

  try {
    const environment = readTrainingEnvironment(tree, env, await countGpus(env));
    intermediate = await syncIntermediateOutput(tree, environment, env);
    await runCode(tree, environment, env, running);
    // The script's last line may have had no end.
    console.log(`\n${logLine("INFO", "Reporting training SUCCESS")}`);
    await writeFile(tree.success, "");
    return 0;
  } catch (error) {
    const { text, exitCode } = failureOf(error);
    console.error(`\n${logLine("ERROR", "Reporting training FAILURE")}\n${logLine("ERROR", text)}`);
    if (!existsSync(tree.failure))
      await writeFile(tree.failure, text).catch((refusal) =>
        console.error(`The failure file was not written: ${messageOf(refusal)}`),
      );
    return exitCode;
  } finally {
    await flush();
  }
}

async function runCode(
  tree: Tree,
  environment: TrainingEnvironment,
  env: NodeJS.ProcessEnv,
  running: ScriptContext["running"],
): Promise<void> {
  const { program, source, variables } = environment;
  const module = env.SAGEMAKER_TRAINING_MODULE;
  await fetchCode(source, tree.code, (uri) => storageFor(uri, environment, env));
  const kind = program === undefined ? "script" : entryKind(program, tree.code);
  const context = await installCode(kind, {
    cwd: tree.code,
    env: { ...env, ...variables, PYTHONPATH: [tree.code, env.PYTHONPATH].filter(Boolean).join(delimiter) },
    python: env.SPOTCHECK_PYTHON ?? "python3",
    captureErrors: module === PYTORCH_MODULE,
    running,
  });
  if (module && module !== PYTORCH_MODULE) return runFrameworkModule(module, context);
  if (program === undefined) throw new UserError("The job names no program. Set the hyperparameter sagemaker_program.");
  return runEntryPoint(program, kind, environment, context);
}

async function syncIntermediateOutput(
  tree: Tree,
  environment: TrainingEnvironment,
  env: NodeJS.ProcessEnv,
): Promise<FolderSync | undefined> {
  const output = environment.setting("sagemaker_s3_output");
  // A folder that exists already is taken to be synced by someone else.
  if (!output || existsSync(tree.intermediate)) return undefined;
  await mkdir(tree.intermediate, { recursive: true });
  const storage = await storageFor(
    joinUri(output, env.TRAINING_JOB_NAME ?? "", "output/intermediate"),
    environment,
    env,
  );
  const { FolderSync } = await import("../../storage/folder-sync.ts");
  const sync = new FolderSync(tree.intermediate, storage, {
    intervalMs: INTERMEDIATE_INTERVAL_MS,
    mirrorDeletes: false,
    // The cloud warns of it when the job ends.
    onBadName() {},
  });
  await sync.start();
  return sync;
}

function storageFor(uri: string, { variables }: TrainingEnvironment, env: NodeJS.ProcessEnv) {
  return openStorage(uri, async () => {
    const { s3Client } = await import("../../storage/s3-client.ts");
    return s3Client({
      region: env.AWS_REGION || variables.SAGEMAKER_REGION || undefined,
      endpoint: env.S3_ENDPOINT_URL,
    });
  });
}
