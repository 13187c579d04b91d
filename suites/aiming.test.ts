// What `afterStep` and `afterEpoch` count in programs that print no steps.
import { eventsOf, formatTimeline, type Run } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { warningsOf } from "../fixtures/pretended-aws.ts";
import { seenIn, test } from "../fixtures/programs.ts";

/** Ten quick steps an epoch. It prints the samples that it has seen, and saves after the line that sums an epoch up. */
const BY_SAMPLES = `
  import os, sys, time, torch
  torch.manual_seed(0)
  model, data, path = torch.nn.Linear(4, 1), torch.randn(10, 64, 4), sys.argv[2] + "/state.pt"
  optimizer, done = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), 0
  if os.path.exists(path):
      weights, moments, done = torch.load(path)
      model.load_state_dict(weights), optimizer.load_state_dict(moments)
  print("SAW", done)
  for epoch in range(done + 1, 6):
      for index, batch in enumerate(data, 1):
          loss = model(batch).square().mean()
          optimizer.zero_grad(), loss.backward(), optimizer.step()
          if index % 5 == 0: print(f"Train Epoch: {epoch} [{64 * index}/640] Loss: {loss.item():.6f}"), time.sleep(0.2)
      print(f"epoch: {epoch} - loss: {loss.item()}")
      time.sleep(0.2)
      torch.save((model.state_dict(), optimizer.state_dict(), epoch), path + ".new")
      os.replace(path + ".new", path)`;

const spot = { spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } };
const firings = (run: Run) => eventsOf(run.history, "fault-fired").map(({ unit, step }) => `${unit} ${step}`);

test("afterStep counts optimizer steps across restarts, and afterEpoch waits for the epoch's save", async ({
  program,
}) => {
  const job = await program(BY_SAMPLES, spot);
  const moments = [{ afterStep: 13 }, { afterStep: 28 }, { afterEpoch: 4 }];
  const [steady, shaken] = await Promise.all([
    job.fit(),
    job.fit({}, { faults: moments.map(faults.spotInterruption) }),
  ]);

  expect(firings(shaken)).toEqual([
    "optimizer step 13",
    "optimizer step 28",
    expect.stringMatching(/^optimizer step 4\d$/),
  ]);
  expect(seenIn(shaken)).toEqual([0, 1, 2, 4]);
  expect(shaken).toResumeLike(steady);
  expect(warningsOf(shaken)).toEqual([]);
  const timeline = formatTimeline(shaken.history);
  expect(timeline).toContain(
    "FAULT spot interruption after step 28, fired at optimizer step 28, once epoch 2 had ended",
  );
  expect(timeline).toContain("from printed count 320 of epoch 1 to 640 of epoch 1");
});

test("a moment that never comes is told in its own unit", async ({ program }) => {
  const job = await program(BY_SAMPLES, spot);
  const fit = (moment: object) => job.fit({}, { faults: [faults.spotInterruption(moment)] });
  await Promise.all([
    expect(fit({ afterStep: 64 })).rejects.toThrow(
      "afterStep counts optimizer steps here, and the last attempt made 50.",
    ),
    expect(fit({ afterEpoch: 6 })).rejects.toThrow("after epoch 6. The last epoch seen was 5"),
  ]);
});

describe("without the probe", () => {
  test.override({ settings: { probe: false } });

  test("the printed counter counts, and a warning says so", async ({ program }) => {
    const run = await (await program(BY_SAMPLES, spot)).fit(
      {},
      { faults: [faults.spotInterruption({ afterStep: 28 })] },
    );
    expect(firings(run)).toEqual(["printed count 320"]);
    expect(warningsOf(run)).toEqual([expect.stringContaining("afterStep: 28 fired at printed count 320")]);
  });
});
