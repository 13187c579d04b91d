"""What the commands of one run share, in a folder: the job's record, its steps, and a journal for the sweep."""

from __future__ import annotations

import json
import os
from typing import Any

FOLDER = os.environ.get("SPOTCHECK_SLURM", "")


def note(did: str, **facts: Any) -> None:
    """history/events.ts has the deeds and their facts."""
    known = {name: value for name, value in facts.items() if value is not None}
    with open(os.path.join(FOLDER, "journal"), "ab", buffering=0) as journal:
        journal.write(json.dumps({"did": did, **known}).encode() + b"\n")


def read_record(name: str) -> Any:
    """`order` is the sweep's, and `job` is there once the job has begun."""
    try:
        with open(os.path.join(FOLDER, name)) as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def write_record(name: str, record: Any) -> None:
    partial = os.path.join(FOLDER, f"partial-{os.getpid()}")
    with open(partial, "w") as file:
        json.dump(record, file)
    os.replace(partial, os.path.join(FOLDER, name))


def step_keepers() -> set[int]:
    """The processes that stand in for slurmstepd, each above the tasks of one step."""
    return {int(name.removeprefix("step-")) for name in os.listdir(FOLDER) if name.startswith("step-")}


def node_name(index: int) -> str:
    """Every node is this machine, under a name that leads here."""
    return f"127.0.0.{index + 1}" if index else "localhost"


def node_list(indexes: list[int]) -> str:
    return ",".join(map(node_name, indexes))
