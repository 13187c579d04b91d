"""What the XGBoost and LightGBM loops share: rows as arrays, this host's address, and the end of a round."""

from __future__ import annotations

import hashlib
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import spotcheck
from numpy.typing import NDArray

config: dict[str, Any] = spotcheck.get_config()


def read_datasets() -> tuple[list[str], dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]]:
    """The feature names, and each dataset's features and labels. A missing or null feature is NaN."""
    label = config["labelColumn"]
    shards = {name: spotcheck.get_dataset_shard(name) for name in config["datasets"]}
    for name, rows in shards.items():
        if not rows:
            raise ValueError(f"The dataset {name!r} has fewer rows than there are workers.")
        if any(row.get(label) is None for row in rows):
            raise ValueError(
                f"A row of {name!r} lacks the label column {label!r}. The first has: {', '.join(rows[0])}."
            )
    # Every rank must use the same columns in the same order, whatever its own rows hold.
    own = sorted({column for row in shards["train"] for column in row})
    columns = sorted({column for each in spotcheck.all_gather(own) for column in each} - {label})
    return columns, {
        name: (
            np.array([[row.get(column) for column in columns] for row in rows], dtype=np.float64),
            np.array([row[label] for row in rows], dtype=np.float64),
        )
        for name, rows in shards.items()
    }


def own_address() -> str:
    has_own_name = "SM_CURRENT_HOST" in os.environ and "SAGEMAKER_BASE_DIR" not in os.environ
    return socket.gethostbyname(os.environ["SM_CURRENT_HOST"]) if has_own_name else "127.0.0.1"


def restored_model(file_name: str) -> str | None:
    folder = spotcheck.get_checkpoint()
    return folder and os.path.join(folder, file_name)


def end_round(rounds: int, scores: dict[str, float], model: bytes, trees: bytes, file_name: str) -> None:
    """Report a round, after making sure that the ranks are training one model and not one each."""
    digest = hashlib.sha256(trees).hexdigest()[:16]
    if len(set(spotcheck.all_gather(digest))) > 1:
        raise RuntimeError(f"The ranks hold different models after round {rounds}. Check the distributed params.")
    frequency, at_end = config["checkpoints"]["frequency"], config["checkpoints"]["atEnd"]
    is_due = (frequency and rounds % frequency == 0) or (at_end and rounds == config["numBoostRound"])
    metrics = {**scores, "rounds": rounds, "modelDigest": digest}
    if not is_due or spotcheck.get_rank() != 0:
        spotcheck.report(metrics)
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file_name).write_bytes(model)
        spotcheck.report(metrics, folder)
