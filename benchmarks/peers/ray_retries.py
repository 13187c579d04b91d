"""Runs a spotcheck loop, unchanged, under Ray Train: ray_retries.py LOOP STORAGE CONFIG_JSON"""

import json
import os
import runpy
import sys
import types
from typing import Any

import ray
from ray import train


def run_loop(config: dict[str, Any]) -> None:
    def get_checkpoint() -> Any:
        checkpoint = train.get_checkpoint()
        return checkpoint and checkpoint.to_directory()

    def report(metrics: dict[str, Any], folder: str) -> None:
        train.report(metrics, checkpoint=train.Checkpoint.from_directory(folder))

    rank = train.get_context().get_world_rank()
    client = types.ModuleType("spotcheck")
    vars(client).update(get_config=lambda: config, get_rank=lambda: rank, get_checkpoint=get_checkpoint, report=report)
    sys.modules["spotcheck"] = client
    runpy.run_path(config["loop"])


def main(loop: str, storage: str, config: str) -> None:
    if os.environ["RAY_TRAIN_V2_ENABLED"] == "1":
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    else:
        from ray.train.data_parallel_trainer import DataParallelTrainer

    ray.init(num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    result = DataParallelTrainer(
        run_loop,
        train_loop_config={**json.loads(config), "loop": loop},
        scaling_config=train.ScalingConfig(num_workers=2),
        run_config=train.RunConfig(storage_path=storage, failure_config=train.FailureConfig(max_failures=2)),
    ).fit()
    print(f"count={result.metrics['count']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
