// @module-tag long
import { eventsOf, type Run } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { test } from "../../fixtures/programs.ts";

/** Twelve steps an epoch. It logs and saves once an epoch, so that no line names a step. */
const TRAINER = `
  import sys, time, torch
  from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
  from transformers.trainer_utils import get_last_checkpoint
  set_seed(0)
  model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0))
  model.register_forward_hook(lambda *_: time.sleep(0.15))
  rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (48, 16))]
  arguments = TrainingArguments(sys.argv[2], num_train_epochs=5, save_strategy="epoch", logging_strategy="epoch",
      per_device_train_batch_size=4, use_cpu=True, report_to=[])
  Trainer(model, arguments, train_dataset=rows).train(resume_from_checkpoint=get_last_checkpoint(sys.argv[2]))`;

const spot = { spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } };
const firings = (run: Run) => eventsOf(run.history, "fault-fired");

test("a Trainer is interrupted after a chosen epoch and at a chosen step", async ({ program }) => {
  const job = await program(TRAINER, spot);
  const aimed = [{ afterEpoch: 1 }, { afterStep: 28 }].map(faults.spotInterruption);
  const [steady, shaken] = await Promise.all([job.fit(), job.fit({}, { faults: aimed })]);

  expect(firings(shaken)).toMatchObject([
    { epoch: 1, unit: "optimizer step", step: expect.closeTo(13, -0.5) },
    { epoch: 2, unit: "optimizer step", step: 28 },
  ]);
  expect(shaken).toResumeLike(steady);
});

describe("without the probe, as on AWS", () => {
  test.override({ settings: { probe: false } });

  test("its bar counts the steps", async ({ program }) => {
    const run = await (await program(TRAINER, spot)).fit({}, { faults: [faults.spotInterruption({ afterStep: 28 })] });
    expect(firings(run)).toMatchObject([{ unit: "optimizer step", step: 28 }]);
  });
});
