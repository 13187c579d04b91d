"""One XGBoost model across a trainer's workers."""

from __future__ import annotations

from typing import Any

import spotcheck
import xgboost
from boosting import config, end_round, own_address, read_datasets, restored_model
from xgboost.tracker import RabitTracker

MODEL_FILE = "model.ubj"


class ReportRound(xgboost.callback.TrainingCallback):
    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        scores = {f"{data}-{name}": values[-1] for data, log in evals_log.items() for name, values in log.items()}
        raw = bytes(model.save_raw("ubj"))
        end_round(model.num_boosted_rounds(), scores, raw, raw, MODEL_FILE)
        return False


def train() -> None:
    columns, arrays = read_datasets()
    data = {name: xgboost.DMatrix(x, label=y, feature_names=columns) for name, (x, y) in arrays.items()}
    path = restored_model(MODEL_FILE)
    restored = xgboost.Booster(model_file=path) if path else None
    # `num_boost_round` counts further rounds.
    remaining = config["numBoostRound"] - (restored.num_boosted_rounds() if restored else 0)
    # A saved model has no random state, so each round must seed itself for a restore to sample the same rows.
    params = {"seed_per_iteration": True, **config["params"]}
    evals = [(matrix, name) for name, matrix in data.items()]
    if remaining > 0:
        xgboost.train(
            params,
            data["train"],
            remaining,
            evals=evals,
            xgb_model=restored,
            callbacks=[ReportRound()],
            verbose_eval=False,
        )


def main() -> None:
    rank, size = spotcheck.get_rank(), spotcheck.get_world_size()
    if size == 1:
        return train()
    tracker = RabitTracker(host_ip=own_address(), n_workers=size, sortby="task") if rank == 0 else None
    if tracker:
        tracker.start()
    arguments = spotcheck.all_gather(tracker and tracker.worker_args())[0]
    # Not a `with` block: leaving one waits for the other ranks, which would hide this rank's exception.
    xgboost.collective.init(**arguments, dmlc_task_id=f"{rank:05}")
    train()
    xgboost.collective.finalize()
    if tracker:
        tracker.wait_for()


if __name__ == "__main__":
    main()
