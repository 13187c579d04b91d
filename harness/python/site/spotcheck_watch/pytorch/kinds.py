"""The classes whose objects have a `state_dict`."""

from __future__ import annotations

from typing import Any


def kinds_by_part(torch: Any) -> dict[str, Any]:
    schedulers = getattr(torch.optim.lr_scheduler, "LRScheduler", torch.optim.lr_scheduler._LRScheduler)
    return {"weights": torch.nn.Module, "optimizer": torch.optim.Optimizer, "schedule": schedulers}


def with_subclasses(kind: type) -> list[Any]:
    children: list[type] = type.__subclasses__(kind)
    return list({kind, *(each for child in children for each in with_subclasses(child))})
