"""Reads pickles without running them: each class or function that one names becomes an inert `Stub`."""

from __future__ import annotations

import io
import math
import pickle
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from values import BFLOAT, Array

TORCH_CODES = {"Float": "f", "Double": "d", "Half": "e", "BFloat16": BFLOAT, "Long": "q", "Int": "i", "Short": "h"}
NUMPY_CODES = {"f2": "e", "f4": "f", "f8": "d", "i1": "b", "i2": "h", "i4": "i", "i8": "q"}
NUMPY_CODES |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q", "b1": "B"}
DEEPEST = 32

Leaves = Iterator[tuple[str, Any, bool]]


class Stub:
    name = ""
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    members: list[Any]
    state: Any

    def __new__(cls, *arguments: Any, **_: Any) -> Any:
        stub = super().__new__(cls)
        stub.arguments, stub.entries, stub.members, stub.state = arguments, {}, [], None
        return stub

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, member: Any) -> None:
        self.members.append(member)


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Stub", (Stub,), {"name": name})

    def persistent_load(self, identity: Any) -> Any:
        return identity


def load(stream: IO[bytes]) -> Any:
    return InertUnpickler(stream, encoding="latin1").load()


def torch_leaves(archive: zipfile.ZipFile, path: str = "") -> Leaves:
    index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
    with archive.open(index) as stream:
        return leaves(load(stream), path, archive)


def leaves(value: Any, path: str = "", archive: zipfile.ZipFile | None = None) -> Leaves:
    """Each leaf with its path, and whether it lies in a list of records, as the rows of a log do."""
    visited: set[int] = set()

    def walk(node: Any, path: str, is_logged: bool, depth: int) -> Leaves:
        node = _plain(node, archive)
        if not isinstance(node, (dict, list, tuple)):
            if isinstance(node, (Array, int, float, str)):
                yield path, node, is_logged
            return
        if not isinstance(node, dict) and node and all(type(each) in (int, float) for each in node):
            yield path, list(node), is_logged
            return
        if id(node) in visited or depth > DEEPEST:
            return
        visited.add(id(node))
        for key, member in node.items() if isinstance(node, dict) else enumerate(node):
            is_row = isinstance(node, list) and isinstance(member, dict)
            name = str(key) if isinstance(key, (str, int, float)) else "?"
            yield from walk(member, f"{path}.{name}" if path else name, is_logged or is_row, depth + 1)
        visited.remove(id(node))

    return walk(value, path, False, 0)


def _plain(node: Any, archive: zipfile.ZipFile | None) -> Any:
    """The tensor, array or container that a stub stands for."""
    if not isinstance(node, Stub):
        return node
    if node.name == "_rebuild_tensor_v2" and archive:
        return _tensor(archive, *node.arguments[:3])
    if node.name.startswith("_rebuild_parameter"):
        return _plain(node.arguments[0], archive)
    if node.name == "_reconstruct" and isinstance(node.state, tuple):
        return _numpy_array(node.state[2], node.state[4])
    if node.name == "_frombuffer":
        return _numpy_array(node.arguments[1], node.arguments[0])
    if node.name == "scalar":
        return _numpy_array(*node.arguments[:2])
    return node.entries or node.members or _plain(node.state, archive)


def _tensor(archive: zipfile.ZipFile, storage: Any, offset: int, shape: tuple[int, ...]) -> Array:
    code = TORCH_CODES.get(storage[1].name.removesuffix("Storage"), "B")
    member = f"{archive.namelist()[0].split('/')[0]}/data/{storage[2]}"

    def open_at_offset() -> IO[bytes]:
        stream = archive.open(member)
        stream.seek(offset * (archive.getinfo(member).file_size // max(1, storage[4])))
        return stream

    return Array(code, math.prod(shape), open_at_offset)


def _numpy_array(dtype: Stub, data: Any) -> Array | None:
    # The oldest protocols hold bytes as text.
    raw = data.arguments[0].encode("latin1") if isinstance(data, Stub) else data
    name = dtype.arguments[0]
    if name not in NUMPY_CODES or not isinstance(raw, (bytes, bytearray)):
        return None
    return Array(NUMPY_CODES[name], len(raw) // int(name[1:]), lambda: io.BytesIO(raw))
