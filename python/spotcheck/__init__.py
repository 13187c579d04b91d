"""Kill a real training job on purpose, restore it, and check that it came back right.

`verify` is for tests, and `watch` for a real job. The rest is the worker client, for training programs.
"""

from ._errors import InputError, SetupError, SpotcheckError
from ._local_cloud import LocalCloud
from ._report import Finding, LostState, Report, SourceLine, assert_survives
from ._verify import verify
from ._watch import watch
from .worker import (
    FailureBudgetError,
    InjectedFault,
    all_gather,
    failure_budget,
    fetch_checkpoint,
    fetch_resume_set,
    get_checkpoint,
    get_config,
    get_dataset_shard,
    get_rank,
    get_world_size,
    report,
)

__all__ = [
    "FailureBudgetError",
    "Finding",
    "InjectedFault",
    "InputError",
    "LocalCloud",
    "LostState",
    "Report",
    "SetupError",
    "SourceLine",
    "SpotcheckError",
    "all_gather",
    "assert_survives",
    "failure_budget",
    "fetch_checkpoint",
    "fetch_resume_set",
    "get_checkpoint",
    "get_config",
    "get_dataset_shard",
    "get_rank",
    "get_world_size",
    "report",
    "verify",
    "watch",
]
