"""Fingerprints of JAX's arrays. They are the same however an array is sharded, and for a NumPy array of its values."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy

from .. import fingerprints
from ..fingerprints import MARKED, MOST_ROWS, TENSORS_TO_MARK, VALUES_AT_A_TIME, Fingerprint
from .leaves import Leaf

# An array here is read in place. On any other device it is sampled there, so that only the samples are copied.
IN_MAIN_MEMORY = {"cpu"}


class Held(NamedTuple):
    leaf: Leaf
    value: Any


def one_replica(leaf: Leaf, value: Any) -> Held:
    """A program that uses `pmap` saves its first device's state, and hands that to every device when it loads."""
    if not leaf.is_per_device:
        return Held(leaf, value)
    is_spread = isinstance(value, jax.Array) and not leaf.is_typed_key
    first = min(value.addressable_shards, key=_start_of).data if is_spread else value
    if first.shape not in ((1, *leaf.shape), leaf.shape):
        first = first[:1] if _is_on_accelerator(first) else numpy.asarray(first)[:1]
    return Held(leaf, first)


def samples_of(arrays: list[Held], of_each: int | None = None) -> Any:
    share = of_each or fingerprints.share_of_samples(len(arrays))
    pieces = [_every(fingerprints.stride_for(_size_of(piece), share), piece) for piece in _pieces_of(arrays)]
    return numpy.concatenate([numpy.zeros(0), *(piece.astype(numpy.float64) for piece in pieces)])


def marks_of(arrays: list[Held]) -> list[str]:
    return fingerprints.marks_of(_head_of(piece) for piece in _pieces_of(arrays[:TENSORS_TO_MARK]))


def digest_of(arrays: list[Held], samples_of_each: int | None = None) -> str:
    return fingerprints.digest_of(samples_of(arrays, samples_of_each))


def of_arrays(part: str, name: str, arrays: list[Held], is_whole: bool, with_totals: bool) -> Fingerprint:
    values = samples_of(arrays)
    finite = _finite(values)
    size = float(numpy.sqrt(numpy.square(finite).sum()))
    signed = finite * _signs(1 << len(finite).bit_length())[: len(finite)]
    leaves = [each.leaf for each in arrays]
    return {
        **fingerprints.of_samples(part, name, values, len(arrays), size, signed),
        "marks": marks_of(arrays),
        "layout": fingerprints.layout_of([name_of(each.dtype) for each in leaves], [each.shape for each in leaves], []),
        **({"totals": _totals(arrays)} if with_totals else {}),
        **({"whole": _whole(arrays)} if is_whole else {}),
    }


def of_keys(name: str, keys: list[Held], folded: list[Held]) -> Fingerprint:
    """A key that a count is folded into never changes, so the two together are the generator's state."""
    words = samples_of(keys)
    return fingerprints.of_generator(name, words.tobytes() + samples_of(folded).tobytes())


def of_scalars(part: str, name: str, arrays: list[Held]) -> Fingerprint:
    numbers = samples_of(arrays).tolist()
    if len(numbers) > 1:
        return fingerprints.of_numbers(part, name, numbers)
    return fingerprints.of_number(part, name, numbers[0] if arrays[0].leaf.is_float else int(numbers[0]))


def rows_of(batch: list[Held]) -> list[str]:
    """One digest for each sample of a batch, whichever batch it is put in."""
    leaf = batch[0].leaf
    pieces = [numpy.asarray(piece).reshape(-1, *leaf.shape[1:]) for piece in _pieces_of(batch[:1])]
    return [digest_of([Held(leaf, row)]) for piece in pieces for row in piece[:MOST_ROWS]]


def _pieces_of(arrays: list[Held]) -> Iterator[Any]:
    """The real numbers that this process holds of each array. Gathering the rest would make the hosts wait."""
    for leaf, value in arrays:
        if leaf.is_typed_key:
            value = jax.random.key_data(value)
        if not isinstance(value, jax.Array):
            pieces = [numpy.asarray(value).astype(leaf.dtype, copy=False)]
        elif value.is_fully_replicated and len(value.sharding.device_set) > 1:
            pieces = [value.addressable_data(0)]
        elif value.is_fully_addressable:
            pieces = [value]
        else:
            shards = {_start_of(shard): shard.data for shard in value.addressable_shards}
            pieces = [shards[start] for start in sorted(shards)]
        for piece in pieces:
            piece = piece if _is_on_accelerator(piece) else numpy.asarray(piece)
            if _size_of(piece):
                yield from (piece.real, piece.imag) if piece.dtype.kind == "c" else (piece,)


def _start_of(shard: Any) -> tuple[int, ...]:
    return tuple(getattr(each, "start", each) or 0 for each in shard.index)


def _size_of(piece: Any) -> int:
    return int(piece.size)


def _is_on_accelerator(value: Any) -> bool:
    return isinstance(value, jax.Array) and next(iter(value.sharding.device_set)).platform not in IN_MAIN_MEMORY


def _every(stride: int, piece: Any, end: int | None = None) -> Any:
    if not isinstance(piece, jax.Array):
        return piece.reshape(-1)[:end:stride]
    # Under the program's mesh, JAX refuses to work on one device alone.
    with getattr(jax, "set_mesh", contextlib.nullcontext)(None):
        if len(piece.sharding.device_set) == 1:
            return numpy.asarray(_slice_on_device(piece, end, stride))
        return _gathered(piece, numpy.arange(0, min(end or piece.size, piece.size), stride))


def _gathered(array: Any, places: Any) -> Any:
    """Each device picks from its own shard. Slicing the whole would first copy all of it to one place."""
    indexes = numpy.array(numpy.unravel_index(places, array.shape))
    samples = numpy.empty(len(places), array.dtype)
    for shard in (each for each in array.addressable_shards if each.replica_id == 0):
        own = indexes - numpy.array(_start_of(shard))[:, None]
        is_here = ((own >= 0) & (own < numpy.array(shard.data.shape)[:, None])).all(axis=0)
        if is_here.any():
            picked = _pick_on_device(shard.data, tuple(own[:, is_here].astype(numpy.int32)))
            samples[is_here] = numpy.asarray(picked)
    return samples


# This module is imported before `jax.jit` is replaced, so the probe does not follow itself.
_slice_on_device = jax.jit(lambda array, end, stride: array.reshape(-1)[:end:stride], static_argnums=(1, 2))
_pick_on_device = jax.jit(lambda array, indexes: array[indexes])


def _head_of(piece: Any) -> list[float]:
    return list(_every(1, piece, MARKED).astype(numpy.float64).tolist())


def _chunks_of(arrays: list[Held]) -> Iterator[Any]:
    for piece in _pieces_of(arrays):
        flat = numpy.asarray(piece).reshape(-1)
        flat = flat.astype(numpy.float64) if len(flat) == 1 else flat
        yield from (flat[at : at + VALUES_AT_A_TIME] for at in range(0, len(flat), VALUES_AT_A_TIME))


def _whole(arrays: list[Held]) -> str:
    digest = 0
    for chunk in _chunks_of(arrays):
        digest = fingerprints.extended(digest, numpy.ascontiguousarray(chunk).view(numpy.uint8))
    return fingerprints.written(digest)


def _totals(arrays: list[Held]) -> list[float]:
    total = squares = 0.0
    for chunk in _chunks_of(arrays):
        values = _finite(chunk.astype(numpy.float64))
        total, squares = total + float(values.sum()), squares + float(numpy.square(values).sum())
    return [total, squares]


def _finite(values: Any) -> Any:
    """Larger numbers have no finite square, and JSON has no infinity."""
    return numpy.where(numpy.abs(values) < 1e150, values, 0.0)


@functools.cache
def _signs(length: int) -> Any:
    return numpy.array(fingerprints.signs(length))


@functools.cache
def name_of(dtype: Any) -> str:
    """NumPy takes some microseconds over this, and a model has thousands of arrays."""
    return str(dtype)
