"""The Hugging Face Trainer on a GPT-2 of some size, with random weights: sized_trainer.py FOLDER 150mb|distilgpt2"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

SHAPES: dict[str, Any] = {
    "150mb": {"vocab_size": 12_000, "n_positions": 16, "n_embd": 512, "n_layer": 2, "n_head": 8},
    "distilgpt2": {"n_layer": 6},
}
SCHEDULES: dict[str, Any] = {
    "150mb": {"max_steps": 12, "save_steps": 3, "save_total_limit": 2},
    "distilgpt2": {"max_steps": 6, "save_steps": 2, "save_total_limit": 2},
}


def last_whole_checkpoint(folder: Path) -> str | None:
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=lambda path: -int(path.name.split("-")[1])):
        try:
            json.loads((checkpoint / "trainer_state.json").read_text())
            return str(checkpoint)
        except (OSError, ValueError):
            continue
    return None


folder, size = Path(sys.argv[1]), sys.argv[2]
schedule = SCHEDULES[size]
set_seed(0)
model = GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **SHAPES[size]))
rows: Any = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (4 * schedule["max_steps"], 16))]
arguments = TrainingArguments(
    str(folder), logging_steps=1, per_device_train_batch_size=4, use_cpu=True, report_to=[], **schedule
)
# The larger one has the stock fault, which ends many restarts early.
resume_from = last_whole_checkpoint(folder) if size == "150mb" else get_last_checkpoint(folder)
Trainer(model, arguments, train_dataset=rows).train(resume_from_checkpoint=resume_from)
