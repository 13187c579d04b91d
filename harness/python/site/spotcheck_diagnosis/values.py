"""Tells one value from another, and by what it can be found in a save."""

from __future__ import annotations

import ctypes
import itertools
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from spotcheck_content import content_of, places_to_read
from spotcheck_probe.program import is_a

CONTAINERS = list, tuple, deque, set, frozenset
MEMBERS_READ, DEEPEST = 48, 4
GLANCED_BYTES = 2**14
MOST_CONTENTS = 3


def library(name: str, *path: str) -> Any:
    """A class of a library, or none that anything is, if the program has not imported it."""
    found: Any = sys.modules.get(name)
    for step in path:
        found = getattr(found, step, None)
    return found or ()


def is_mapping(value: Any) -> bool:
    """Not just any, since one such as an open `.npz` file does work when it is read."""
    return is_a(value, dict) or (is_a(value, Mapping) and type(value).__module__.startswith("flax."))


def is_container(value: Any) -> bool:
    return is_a(value, CONTAINERS) or is_mapping(value)


def is_number(value: Any) -> bool:
    return is_a(value, (Real, library("numpy", "bool_")))


def is_jax_array(value: Any) -> bool:
    """Not the stand-in for one while a function is compiled."""
    return type(value).__name__ in ("ArrayImpl", "PRNGKeyArray") and not is_a(
        getattr(value, "_base_array", None), library("jax.core", "Tracer")
    )


def is_array(value: Any) -> bool:
    if is_a(value, library("numpy", "ndarray")):
        return bool(value.dtype.kind in "biufV")
    return is_a(value, library("torch", "Tensor")) or is_jax_array(value)


def is_generator(value: Any) -> bool:
    kinds = library("torch", "Generator"), library("numpy.random", "Generator"), library("numpy.random", "RandomState")
    return is_a(value, (random.Random, *kinds)) and not is_a(value, random.SystemRandom)


def state_of(generator: Any) -> Any:
    if is_a(generator, random.Random):
        return generator.getstate()
    return generator.get_state() if hasattr(generator, "get_state") else generator.bit_generator.state


def glance_at(value: Any, depth: int = 0) -> Any:
    """Changes when the value does, and costs little however large that is."""
    if value is None or is_number(value) or is_a(value, (str, bytes)):
        return repr(value)
    if is_a(value, library("torch", "Tensor")):
        return _glance_at_tensor(value)
    if is_jax_array(value):
        return Identity(value)
    if is_array(value):
        return value.shape, zlib.crc32(value.flat[:: value.nbytes // GLANCED_BYTES | 1].tobytes())
    if is_generator(value):
        return digest_of(value)
    members = _members_of(value) if depth < DEEPEST else []
    return len(members), [glance_at(each, depth + 1) for each in _some_of(members)]


class Identity:
    """Holds an immutable array, so that no other can come to have its id."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.array is self.array


def _glance_at_tensor(tensor: Any) -> Any:
    """A write through `.data` leaves the version as it was, so some of the bytes are read too."""
    torch = sys.modules["torch"]
    version = 0 if tensor.is_inference() else tensor._version
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return id(tensor), version
    size = min(tensor.numel() * tensor.element_size(), GLANCED_BYTES)
    is_readable = tensor.is_cpu and tensor.is_contiguous() and tensor.untyped_storage().nbytes() >= size > 0
    address = tensor.data_ptr()
    return address, version, tensor.shape, zlib.crc32(ctypes.string_at(address, size)) if is_readable else id(tensor)


def _members_of(value: Any) -> list[Any]:
    if is_a(value, (set, frozenset)):
        return sorted(value, key=repr)
    if is_a(value, CONTAINERS):
        return list(value)
    if is_mapping(value):
        return [value[key] for key in sorted(value, key=repr)]
    return [] if callable(value) else list(getattr(value, "__dict__", {}).values())


def _some_of(members: list[Any]) -> list[Any]:
    return members[:: -(len(members) // MEMBERS_READ + 1)]


class Numbers:
    """An array of any library, in the order of its indexes."""

    def __init__(self, array: Any) -> None:
        self.is_torch = is_a(array, library("torch", "Tensor"))
        if self.is_torch:
            array = array.detach()
            array = array.to_local() if hasattr(array, "to_local") else array
            array = sys.modules["torch"].view_as_real(array.resolve_conj()) if array.is_complex() else array
            # FSDP frees the memory of a tensor that it is not using, and leaves the shape.
            is_freed = array.is_meta or array.untyped_storage().nbytes() == 0
            self.flat = sys.modules["torch"].zeros(0) if is_freed else array.reshape(-1).cpu().contiguous()
        else:
            is_key = type(array).__name__ == "PRNGKeyArray"
            array = sys.modules["jax"].random.key_data(array) if is_key else array
            # A copy, since a view would keep JAX from donating the array.
            self.flat = sys.modules["numpy"].array(array).reshape(-1)
        self.count = len(self.flat)
        self.type = str(self.flat.dtype).removeprefix("torch.")

    def read(self) -> list[float]:
        return [float(each) for each in self.flat[places_to_read(self.count)].tolist()]

    def digest(self) -> str:
        """A lone number is the same in any type."""
        if self.count == 1:
            return repr(self.read()[0])
        if not self.is_torch:
            return f"{self.type} {zlib.crc32(self.flat.tobytes()):08x}"
        size = self.count * self.flat.element_size()
        return f"{self.type} {zlib.crc32((ctypes.c_char * size).from_address(self.flat.data_ptr())):08x}"


def digest_of(value: Any, depth: int = 0) -> str:
    if is_number(value):
        return repr(float(value)) if abs(value) < 2**53 else repr(value)
    if is_array(value):
        return Numbers(value).digest()
    if is_generator(value):
        state = state_of(value)
        return f"{hash(state[1]):x}" if is_a(value, random.Random) else digest_of(state)
    if value is None or is_a(value, (str, bytes)):
        return f"{zlib.crc32(repr(value).encode()):08x}"
    members = _members_of(value) if depth < DEEPEST else []
    digests = [digest_of(each, depth + 1) for each in _some_of(members)]
    return f"{len(members)} {zlib.crc32(repr(digests).encode()):08x}"


def describe(value: Any) -> dict[str, Any]:
    held = state_of(value) if is_generator(value) else value
    contents = list(itertools.islice(_contents_of(held), MOST_CONTENTS * 4))
    contents = [each for each in contents if each["isDistinct"]][:MOST_CONTENTS] or contents[:MOST_CONTENTS]
    described = {"digest": digest_of(value), "contents": contents}
    if is_array(value):
        numbers = Numbers(value)
        return {**described, "type": numbers.type, "count": numbers.count}
    if is_container(value):
        return {**described, "count": len(value), "stacked": _stacked(value)}
    return described


def class_of(value: Any) -> str:
    kind = type(value)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def _contents_of(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """In the pieces that the save reader would find it in, the newest first."""
    if is_number(value):
        yield content_of(1, [value])
    elif is_array(value):
        numbers = Numbers(value)
        if numbers.count:
            yield content_of(numbers.count, numbers.read())
    elif depth < DEEPEST and (members := _members_of(value)):
        if not is_mapping(value) and all(map(is_number, members)):
            yield content_of(len(members), [members[place] for place in places_to_read(len(members))])
        else:
            for member in reversed(members):
                yield from _contents_of(member, depth + 1)


def _stacked(container: Any) -> str | None:
    """The mark that it has if it is saved as one array."""
    numbers = list(itertools.islice(_numbers_in(container), 100_000))
    read = [numbers[place] for place in places_to_read(len(numbers))]
    return content_of(len(numbers), read)["mark"] if numbers else None


def _numbers_in(value: Any, depth: int = 0) -> Iterator[float]:
    if is_number(value):
        yield value
    elif is_array(value):
        yield from Numbers(value).flat[:100_000].tolist()
    elif depth < DEEPEST and is_a(value, CONTAINERS):
        for member in value:
            yield from _numbers_in(member, depth + 1)
