"""The arrays in a function's arguments, each with its path in the program's own names."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Union

import jax
import numpy

Path = tuple[Union[str, int], ...]


class Leaf(NamedTuple):
    """`path` begins with the argument's name."""

    path: Path
    shape: tuple[int, ...]
    dtype: Any
    # `pmap` gives it a first axis for the devices, which `shape` leaves out.
    is_per_device: bool = False

    @property
    def is_float(self) -> bool:
        return bool(jax.dtypes.issubdtype(self.dtype, numpy.inexact))

    @property
    def is_typed_key(self) -> bool:
        return bool(jax.dtypes.issubdtype(self.dtype, jax.dtypes.prng_key))

    @property
    def may_be_raw_key(self) -> bool:
        return not self.is_typed_key and self.dtype == numpy.uint32 and self.shape[-1:] in ((2,), (4,))


def is_array(value: Any) -> bool:
    """Of numbers. `isinstance` is kept from the program's own objects, since it can run their code."""
    kind = type(value)
    if issubclass(kind, (numpy.ndarray, numpy.generic)):
        return value.dtype.kind not in "OSUMm" and value.dtype.names is None
    return str(kind.__module__).startswith("jax") and isinstance(value, jax.Array) and not is_traced(value)


def is_readable(value: Any) -> bool:
    """An array that was donated to a step is gone, though a variable may still name it."""
    return is_array(value) and not (isinstance(value, jax.Array) and value.is_deleted())


def is_traced(value: Any) -> bool:
    return issubclass(type(value), jax.core.Tracer)


def leaf_of(path: Path, array: Any) -> Leaf:
    """NumPy's doubles become singles on their way into JAX, as an array does that was loaded from a pickle."""
    is_numpy = isinstance(array, (numpy.ndarray, numpy.generic))
    return Leaf(path, tuple(array.shape), jax.dtypes.canonicalize_dtype(array.dtype) if is_numpy else array.dtype)


def argument_names(function: Any, count: int) -> list[str]:
    """A function's own names for its arguments are the same in every run, which a caller's aliases for them are not."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"args[{index}]" for index in range(count - len(names)))][:count]


def paths_in(name: str, tree: Any) -> list[Path]:
    """One for each leaf, in JAX's order."""
    own = [path_of(keys) for keys, _ in jax.tree_util.tree_flatten_with_path(tree)[0]]
    if type(tree).__name__ == "NodeStates" and type(tree).__module__.startswith("flax."):
        by_place = _paths_in_nnx_object(tree)
        own = [by_place.get(place, path) for place, path in enumerate(own)]
    return [(name, *path) for path in own]


def _paths_in_nnx_object(states: Any) -> dict[int, Path]:
    """NNX's transforms hand JAX a bare list, so the object is built again with each leaf's place for its value."""
    from flax import nnx

    structure = jax.tree_util.tree_structure(states)
    numbered = structure.unflatten([numpy.array(place) for place in range(structure.num_leaves)])
    try:
        named = jax.tree_util.tree_flatten_with_path(nnx.merge(numbered.graphdef, *numbered.states))[0]
        return {int(place): path_of(keys) for keys, place in named if type(place) is numpy.ndarray}
    except Exception:
        # It refers to an object in another argument, and cannot be built alone.
        return {}


def path_of(keys: Sequence[Any]) -> Path:
    """An attribute and a dict's key are alike, since a load may swap them. NNX's wrappers are left out."""
    if keys and getattr(keys[-1], "name", None) in ("value", "raw_value"):
        keys = keys[:-1]
    steps = [getattr(key, "name", getattr(key, "key", getattr(key, "idx", key))) for key in keys]
    return tuple(_step_of(step) for step in steps if step != "__state__")


def _step_of(step: Any) -> str | int:
    text = str(step)
    return int(text) if text.isdecimal() else text


def written(path: Path) -> str:
    steps = (f".{step}" if str(step).isidentifier() else f"[{step!r}]" for step in path[1:])
    return f"{path[0]}{''.join(steps)}"


def order_of(path: Path) -> list[tuple[bool, str | int]]:
    return [(type(step) is str, step) for step in path]


def common_start(paths: Iterable[Path]) -> Path:
    length = 0
    paths = list(paths)
    for steps in zip(*paths):
        if len(set(steps)) > 1:
            break
        length += 1
    return paths[0][:length]
