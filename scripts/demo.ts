// `npm start`: two hosts train MNIST, lose their instances in mid-epoch, and must finish as if nothing had happened.
import { checkResumesLike, type Fault, faults, formatTimeline, openSession } from "spotcheck";
import { mnistData, mnistJob } from "../fixtures/mnist/job.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";

const session = await openSession({ python: pythonPackages });
try {
  const mnist = session.estimator(mnistJob({ epochs: 2 }));
  const inputs = { training: await session.upload(mnistData) };
  const train = async (title: string, injected: Fault[]) => {
    console.log(`\n${title}`);
    const run = await mnist.fit(inputs, { faults: injected });
    console.log(formatTimeline(run.history));
    return run;
  };

  const steady = await train("Training MNIST on two hosts, undisturbed", []);
  const shaken = await train("Training again, with a spot interruption in the second epoch", [
    faults.spotInterruption({ afterStep: 420 }),
  ]);

  const verdict = checkResumesLike(shaken.history, steady.history);
  const accuracy = shaken.metrics.test_accuracy ?? 0;
  const steadyAccuracy = steady.metrics.test_accuracy ?? 0;
  console.log(`\n${verdict.outcome.toUpperCase()}: ${verdict.message}`);
  console.log(
    `Test accuracy: ${(accuracy * 100).toFixed(2)}% resumed, ${(steadyAccuracy * 100).toFixed(2)}% undisturbed`,
  );
  console.log(`Evidence: ${shaken.history.path}`);
  process.exitCode = verdict.outcome === "pass" && accuracy >= 0.9 ? 0 : 1;
} finally {
  await session.close();
}
