"""A sound loop with four saves, of which it keeps two: sharded_saves.py FOLDER [--files N] [--lines N] [--ranks N]"""

import argparse
import json
import multiprocessing
import shutil
from pathlib import Path
from typing import Any


def train(rank: int, options: argparse.Namespace, together: Any) -> None:
    folder: Path = options.folder
    shards = [f"shard-{rank}-{index}" for index in range(options.files)]
    saves = sorted(folder.glob("step-*"))
    done = int(saves[-1].name.removeprefix("step-")) if saves else 0
    weights = [json.loads((saves[-1] / name).read_text()) for name in shards] if saves else [5.0 + rank] * len(shards)
    for step in range(done + 1, 13):
        weights = [0.9 * weight + (step * index) % 7 / 100 for index, weight in enumerate(weights)]
        for _ in range(options.lines):
            print("reading the next record")
        print(f"rank={rank} step={step} loss={sum(weights) / len(weights):.6f}\n", end="")
        if step % 3:
            continue
        if rank == 0:
            shutil.rmtree(folder / "unfinished", ignore_errors=True)
            (folder / "unfinished").mkdir()
        together.wait()
        for name, weight in zip(shards, weights):
            (folder / "unfinished" / name).write_text(json.dumps(weight))
        together.wait()
        if rank == 0:
            (folder / "unfinished").rename(folder / f"step-{step:03}")
            for old in sorted(folder.glob("step-*"))[:-2]:
                shutil.rmtree(old)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for flag, default in ("--files", 1), ("--lines", 0), ("--ranks", 1):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(given.ranks)
    others = [forking.Process(target=train, args=(rank, given, barrier)) for rank in range(1, given.ranks)]
    for each in others:
        each.start()
    train(0, given, barrier)
    for each in others:
        each.join()
