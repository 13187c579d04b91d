"""Checks that training goes on from its first step, since a program may call that only to have it compiled."""

from __future__ import annotations

from typing import Any

import jax

from .calls import Call
from .leaves import is_array, leaf_of
from .prints import Held, digest_of, one_replica
from .roles import Role

# Of each array. It is enough that some array is seen to change.
SAMPLES = 128


class FirstResult:
    """It goes by values, since the program may copy its state, or move it, between two steps."""

    def __init__(self, call: Call) -> None:
        self._model = _model_of(call)
        self._state = [call.plan.leaves[place] for place in call.plan.places_of(Role.TRAINED, Role.OPTIMIZER)]
        self._before = _digests_of(call)
        self._new: set[str] = set()
        self._has_new_arrays = False

    def note(self, result: Any) -> None:
        kinds = {(leaf.shape, leaf.dtype, leaf.is_per_device): leaf for leaf in self._state}
        for value in filter(is_array, jax.tree_util.tree_leaves(result)):
            own = leaf_of((), value)
            leaf = kinds.get((own.shape, own.dtype, False)) or kinds.get((own.shape[1:], own.dtype, bool(own.shape)))
            if leaf and (digest := digest_of([one_replica(leaf, value)], SAMPLES)) not in self._before:
                self._new.add(digest)
                self._has_new_arrays |= bool(leaf.shape)

    def is_followed_by(self, call: Call) -> bool:
        return _model_of(call) == self._model

    def was_dropped_before(self, call: Call) -> bool:
        return self._has_new_arrays and self._new.isdisjoint(_digests_of(call))


def _model_of(call: Call) -> list[Any]:
    return [call.plan.leaves[place][:2] for place in call.plan.places_of(Role.TRAINED)]


def _digests_of(call: Call) -> set[str]:
    state: list[Held] = call.state(call.plan.places_of(Role.TRAINED, Role.OPTIMIZER))
    return {digest_of([each], SAMPLES) for each in state}
