// A user's script, so that a soak can measure or kill it: drive.mjs job|resume|trainer|restore OPTIONS_AS_JSON
import { checkResumesLike, eventsOf, faults, openSession } from "spotcheck";
import { dataParallelTrainer, restore } from "spotcheck/trainer";

const [what, json] = process.argv.slice(2);
const { program = {}, uri, ...options } = JSON.parse(json);
const session = what === "trainer" && !options.storagePath.startsWith("s3:") ? undefined : await openSession();
const job = (more) =>
  session.estimator({
    entryPoint: "train.py",
    spot: true,
    hyperparameters: { out: "/opt/ml/checkpoints", ...program, ...more },
    ...options,
  });
const callbacks = [{ onCheckpoint: ({ iteration }) => console.log(`reached ${iteration}`) }];
const describe = ({ metrics }) =>
  `${metrics.trainingIteration} iterations, ${metrics.iterationsSinceRestore} since restore`;

const actions = {
  async job() {
    const { history } = await job().fit({}, { onEvent: ({ step }) => step <= 100 && console.log(`reached ${step}`) });
    const steps = eventsOf(history, "step");
    return `steps ${steps[0].step} to ${steps.at(-1).step}`;
  },
  async resume() {
    const stall = Math.floor((program.steps ?? 12) / 2) + 1;
    const steady = await job().fit();
    const shaken = await job({ stall }).fit({}, { faults: [faults.spotInterruption({ afterStep: stall })] });
    return checkResumesLike(shaken.history, steady.history).outcome;
  },
  trainer: async () =>
    describe(
      await dataParallelTrainer({
        loop: "loop.py",
        sourceDir: "code",
        config: program,
        session,
        callbacks,
        ...options,
      }).fit(),
    ),
  restore: async () => describe(await (await restore(uri, { session })).fit()),
};

try {
  console.log(`result: ${await actions[what]()}`);
} catch (error) {
  console.log(`${error.name}: ${error.message}`);
  process.exitCode = 1;
} finally {
  await session?.close();
}
