// Stops the jobs that are noted in a folder: see started-jobs.ts.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { systemClock, until } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { printProgress } from "../../base/progress.ts";
import { type JobNote, NOTE_ENDING } from "./started-jobs.ts";

/** How long a create that was sent, and not answered, is given to arrive. */
const UNANSWERED_MS = 10_000;
const polling = { clock: systemClock, pollMs: 500 };

const [folder = "", because] = process.argv.slice(2);
// The terminal may be gone, and the jobs must be stopped all the same.
process.stderr.on("error", () => {});
printProgress(`${because}, so the SageMaker jobs that this run started are being stopped.`);

const [{ SageMakerClient }, { clientConfig }, { findOwnJob }, { stopJob }] = await Promise.all([
  import("@aws-sdk/client-sagemaker"),
  import("../../storage/s3-client.ts"),
  import("../aws/create-job.ts"),
  import("../aws/follow-job.ts"),
]);

async function stop({ region, name, runId, requestId, isCreated }: JobNote): Promise<void> {
  const sagemaker = new SageMakerClient(clientConfig({ region }));
  try {
    const isThere = async () => Boolean(await findOwnJob(sagemaker, name, requestId, polling));
    if (!isCreated && !(await until(isThere, { everyMs: polling.pollMs, limitMs: UNANSWERED_MS }))) return;
    await stopJob({ sagemaker }, name, polling);
    printProgress(`Stopped ${name} in ${region}.`);
  } catch (error) {
    printProgress(
      `${name} in ${region} may still be running: ${messageOf(error)}. To stop it: SPOTCHECK_TARGET=aws spotcheck clean --run '${runId}'`,
    );
  } finally {
    sagemaker.destroy();
  }
}

await Promise.allSettled(
  readdirSync(folder)
    .filter((name) => name.endsWith(NOTE_ENDING))
    .map(async (name) => {
      await stop(JSON.parse(readFileSync(join(folder, name), "utf8")));
      rmSync(join(folder, name));
    }),
);
