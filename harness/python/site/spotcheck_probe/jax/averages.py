"""Finds the averages of the weights that a program keeps outside its train step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy

from .leaves import Path, common_start, is_readable, leaf_of, path_of, written
from .prints import Held, samples_of

# A longer list or dict, or a tree of more nodes, holds data.
MOST_MEMBERS, MOST_NODES = 4096, 50_000
# All variables are searched at the first few updates and then seldom. Those that held such a tree are read each time.
FIRST_SEARCHES, UPDATES_BETWEEN_SEARCHES = 3, 16
# A move shows its direction once it is this many times as large as rounding.
CLEAR_OF_ROUNDING = 8


class Averages:
    """
    Gradients, a copy for saving and the weights as they were loaded all have the parameters' shapes, and may all differ
    after a sound restart. So a tree counts only once it has been seen to move part of the way towards the parameters.
    """

    def __init__(self) -> None:
        self._updates = 0
        self._holders: set[str] = set()
        self.proven: set[str] = set()
        self._last: dict[str, Any] = {}
        # The samples of each model that trains, at its last two updates.
        self._weights: dict[tuple[Any, ...], list[Any]] = {}

    def among(self, variables: dict[str, Any], trained: list[Held], known: set[int]) -> dict[str, list[Held]]:
        """`known` has the ids of arrays that are followed already. A restart cannot know yet which trees will move."""
        self._updates += 1
        if self._updates == 1:
            # An average that was not loaded may begin as another name for the parameters.
            known = known - {id(value) for _, value in trained}
        root = common_start(leaf.path for leaf, _ in trained)
        tails = [leaf.path[len(root) :] for leaf, _ in trained]
        is_searching = self._updates <= FIRST_SEARCHES or self._updates % UPDATES_BETWEEN_SEARCHES == 0
        found: dict[str, list[Held]] = {}
        for holder, value in variables.items():
            for name, own in (
                _trees_like(trained, tails, holder, value) if is_searching or holder in self._holders else ()
            ):
                if name in self.proven or id(own[0].value) not in known:
                    found[name] = own
                    if self._updates > 1:
                        self._holders.add(holder)
        if unproven := {name: samples_of(own) for name, own in found.items() if name not in self.proven}:
            self._watch(unproven, samples_of(trained), tuple(leaf[:2] for leaf, _ in trained), found)
        return found if self._updates == 1 else {name: own for name, own in found.items() if name in self.proven}

    def _watch(self, unproven: dict[str, Any], weights: Any, model: Any, found: dict[str, list[Held]]) -> None:
        targets = self._weights[model] = [weights, *self._weights.get(model, [])[:1]]
        for name, now in unproven.items():
            before = self._last.get(name)
            precision = max(float(jax.dtypes.finfo(leaf.dtype).eps) for leaf, _ in found[name])
            if before is not None and _moved_towards(targets, before, now, precision):
                self.proven.add(name)
            self._last[name] = now


def _moved_towards(targets: list[Any], before: Any, now: Any, precision: float) -> bool:
    if len(now) < 2 or any(len(each) != len(now) or numpy.array_equal(each, now) for each in [before, *targets]):
        return False
    move, rounding = now - before, precision * _length_of(now)
    if not _length_of(move) > CLEAR_OF_ROUNDING * rounding:
        return False
    for target in targets:
        way = target - before
        share = (move * way).sum() / (way * way).sum()
        if 0 < share < 1 and _length_of(move - share * way) <= 2 * rounding:
            return True
    return False


def _length_of(values: Any) -> float:
    return float(numpy.sqrt(numpy.square(values).sum()))


def _trees_like(trained: list[Held], tails: list[Path], name: str, variable: Any) -> Iterator[tuple[str, list[Held]]]:
    arrays = _arrays_in(name, variable)
    for path in arrays:
        root = path[: len(path) - len(tails[0])]
        if not root or (*root, *tails[0]) != path:
            continue
        own = [arrays.get((*root, *tail)) for tail in tails]
        if all(each is not None and each.shape == numpy.shape(like.value) for each, like in zip(own, trained)):
            # It is spread over the devices as the parameters are, and may have another type.
            held = [Held(like.leaf._replace(dtype=leaf_of((), each).dtype), each) for each, like in zip(own, trained)]
            if all(leaf.is_float for leaf, _ in held):
                # The parameters' own root is named in the same way.
                while len(root) > 1 and sum(each[: len(root) - 1] == root[:-1] for each in arrays) == len(tails):
                    root = root[:-1]
                yield written(root), held


def _arrays_in(name: str, variable: Any) -> dict[Path, Any]:
    nodes = 0

    def is_left_closed(node: Any) -> bool:
        nonlocal nodes
        nodes += 1
        return nodes > MOST_NODES or (type(node) in (list, tuple, dict) and len(node) > MOST_MEMBERS)

    # A dict whose keys cannot be sorted is no tree, and nor is a list that holds itself.
    with contextlib.suppress(Exception):
        leaves = jax.tree_util.tree_flatten_with_path(variable, is_leaf=is_left_closed)[0]
        return {(name, *path_of(keys)): leaf for keys, leaf in leaves if is_readable(leaf)}
    return {}
