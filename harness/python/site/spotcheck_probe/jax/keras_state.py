"""Keras hands its step four bare lists of arrays. The model that is being fitted says what they are."""

from __future__ import annotations

import sys
from collections import defaultdict
from types import FrameType
from typing import Any

from ..program import variables_of
from .leaves import Leaf
from .plans import Group
from .roles import Role

TRAINER = "keras.src.backend.jax.trainer"


def keras_groups(leaves: list[Leaf], roles: dict[int, Role]) -> list[Group] | None:
    """Nothing, unless Keras made the call. Layers' names are left out, since Keras numbers them anew in a restart."""
    model = _model_being_fitted()
    if model is None:
        return None
    lists = [model.trainable_variables, model.non_trainable_variables, model.optimizer.variables]
    argument = leaves[0].path[0]
    paths = [(argument, number, index) for number, own in enumerate(lists) for index in range(len(own))]
    if paths != [leaf.path for leaf in leaves[: len(paths)]]:
        return None

    found: dict[tuple[str, Role], list[int]] = defaultdict(list)
    for place, leaf in enumerate(leaves):
        role = roles.get(place)
        if leaf.path[0] != argument:
            if role:
                found["data", role].append(place)
        elif place < len(paths):
            _, number, index = paths[place]
            found[_name_and_role(model, number, lists[number][index], role)].append(place)
    return [Group(name, role, places) for (name, role), places in found.items()]


def _name_and_role(model: Any, number: int, variable: Any, role: Role | None) -> tuple[str, Role]:
    if number == 0:
        return "model.trainable_variables", Role.TRAINED
    if number == 1:
        if role is Role.KEY or str(variable.dtype) == "uint32":
            return f"model.{variable.name}", Role.KEY
        if role is Role.STATISTICS:
            return f"model.{variable.name}", role
        return "model.non_trainable_variables", Role.FROZEN
    name = f"model.optimizer.{_slot_of(variable, model.trainable_variables)}"
    if variable.name == "learning_rate":
        return name, Role.RATE
    # A count that no update depends on may be lost without harm.
    return name, role if role in (Role.AVERAGE, Role.OPTIMIZER) else Role.OPTIMIZER if variable.shape else Role.NUMBER


def _slot_of(variable: Any, trained: list[Any]) -> str:
    """Keras names the momentum of `dense/kernel` `dense_kernel_momentum`."""
    name = str(variable.name)
    ends = [name.rfind(f"{own}_") + len(own) + 1 for own in {each.name for each in trained} if f"{own}_" in name]
    return name[max(ends, default=0) :]


def _model_being_fitted() -> Any:
    frame: FrameType | None = sys._getframe() if TRAINER in sys.modules else None
    while frame:
        if frame.f_globals.get("__name__") == TRAINER:
            model = dict(variables_of(frame)).get("self")
            if hasattr(model, "trainable_variables"):
                return model
        frame = frame.f_back
    return None
