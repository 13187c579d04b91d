"""One LightGBM model across a trainer's workers."""

from __future__ import annotations

import random
import socket
from typing import Any

import lightgbm
import spotcheck
from boosting import config, end_round, own_address, read_datasets, restored_model

MODEL_FILE = "model.txt"


def free_port() -> int:
    """One below the range that the system gives to outgoing connections, which could take it before LightGBM does."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
                return port
            except OSError:
                continue


def network_params() -> dict[str, Any]:
    if spotcheck.get_world_size() == 1:
        return {}
    port = free_port()
    machines = spotcheck.all_gather(f"{own_address()}:{port}")
    # Without `tree_learner`, each rank would silently train a model of its own.
    meeting = {"machines": ",".join(machines), "num_machines": len(machines), "local_listen_port": port}
    return {**meeting, "pre_partition": True, "tree_learner": "data"}


def report_round(env: Any) -> None:
    if env.model.current_iteration() <= env.iteration:
        raise RuntimeError(
            f"LightGBM found no split in round {env.iteration + 1}. Give it more rows, or lower min_data_in_leaf."
        )
    scores = {f"{data}-{name}": value for data, name, value, *_ in env.evaluation_result_list}
    text = env.model.model_to_string()
    # The rest of the text has each rank's own port and feature ranges.
    trees = text[text.index("Tree=0") : text.index("end of trees")]
    end_round(env.model.current_iteration(), scores, text.encode(), trees.encode(), MODEL_FILE)


def main() -> None:
    columns, arrays = read_datasets()
    path = restored_model(MODEL_FILE)
    # `num_boost_round` counts further rounds.
    remaining = config["numBoostRound"] - (lightgbm.Booster(model_file=path).current_iteration() if path else 0)
    if remaining <= 0:
        return
    train = lightgbm.Dataset(*arrays.pop("train"), feature_name=columns, free_raw_data=False)
    data = {"train": train, **{name: train.create_valid(x, y) for name, (x, y) in arrays.items()}}
    params = {"verbosity": -1, **network_params(), **config["params"]}
    lightgbm.train(params, train, remaining, [*data.values()], [*data], init_model=path, callbacks=[report_round])


if __name__ == "__main__":
    main()
