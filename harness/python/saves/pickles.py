"""Reads pickles without running them: each class or function that one names becomes an inert `Stub`."""

from __future__ import annotations

import functools
import io
import pickle
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from arrays import CODED_FLOAT, ELEMENTS, Array, Element, column_major, numpy_element, strided
from spans import Span
from trees import Composite, Leaves, joined, leaves

STORAGE_TYPES = {"Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16", "Bool": "bool"}
STORAGE_TYPES |= {"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8"}
STORAGE_TYPES |= {"ComplexFloat": "complex64", "ComplexDouble": "complex128", "QInt32": "qint32", "Untyped": "uint8"}
# The first pickle of a file in PyTorch's format before zip.
TORCH_MAGIC = 0x1950A86A20F9469CFC6C
MOST_NAMED_PICKLES = 16

Parts = list[tuple[str, Any]]


class Stub(Composite):
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    members: list[Any]
    state: Any

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        stub = super().__new__(cls)
        stub.arguments, stub.entries, stub.members, stub.state = arguments, named, [], None
        return stub

    def __call__(self, *arguments: Any) -> Any:
        return Stub(self, *arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, member: Any) -> None:
        self.members.append(member)

    def parts(self) -> Parts:
        known = REBUILDERS.get(type(self).__name__)
        try:
            return known(self, *self.arguments) if known else self._as_written()
        except (TypeError, AttributeError, LookupError):
            # Something else of that name, or another version of it.
            return self._as_written()

    def _as_written(self) -> Parts:
        held = [("", part) for part in (self.entries, self.members) if part]
        held += [] if self.state is None else [("", self.state)]
        given = [each for each in self.arguments if each is not None and not isinstance(each, type)]
        arguments = [("(arguments)" if held else "", given[0] if len(given) == 1 else tuple(given))] if given else []
        return held + arguments or [("", None if self.arguments else type(self))]


@dataclass
class Storage(Composite):
    """The memory that PyTorch's tensors are views of. It lies outside the pickle."""

    element: Element
    span: Callable[[], Span]

    def parts(self) -> Parts:
        return [("", Array(self.element, self.span()))]


@functools.cache
def _stub_named(name: str) -> type:
    return type(name, (Stub,), {})


class InertUnpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], span_of: Callable[[str], Span] | None = None) -> None:
        super().__init__(stream, encoding="latin1")
        self.span_of = span_of
        self.widths: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        return _stub_named(name)

    def persistent_load(self, identity: Any) -> Any:
        if not self.span_of or identity[0] not in ("storage", "module"):
            return identity
        if identity[0] == "module":
            return identity[1]
        _, kind, key, *_ = identity
        element = ELEMENTS.get(STORAGE_TYPES.get(kind.__name__.removesuffix("Storage"), ""), CODED_FLOAT)
        self.widths[key] = element.width * element.reals
        return Storage(element, functools.partial(self.span_of, key))


def load(span: Span) -> Any:
    return InertUnpickler(io.BytesIO(span.whole())).load()


def pickled_leaves(span: Span, path: str) -> Leaves:
    """A file may hold several pickles in a row."""
    if _is_of_torch(span):
        yield from leaves(_torch_before_zip(span), path)
        return
    stream, count = io.BytesIO(span.whole()), 0
    while stream.tell() < span.size:
        count += 1
        name = "" if count == 1 else f"pickle{count}" if count <= MOST_NAMED_PICKLES else f"pickles.{count}"
        yield from leaves(InertUnpickler(stream).load(), joined(path, name))


def torch_leaves(archive: zipfile.ZipFile, index: str, path: str) -> Leaves:
    """`index` is the pickle, and the storages are in a folder of its name."""

    def span_of(key: str) -> Span:
        member = f"{index.removesuffix('.pkl')}/{key}"
        return Span(archive.open(member), archive.getinfo(member).file_size)

    with archive.open(index) as stream:
        return leaves(InertUnpickler(stream, span_of).load(), path)


def _is_of_torch(span: Span) -> bool:
    return TORCH_MAGIC.to_bytes(10, "little") in span.read(0, 24)


def _torch_before_zip(span: Span) -> Any:
    """Three pickles of header, the value, the storages' keys, and then each storage after its length."""
    stream, spans = span.open(), dict[str, Span]()
    for _ in range(3):
        InertUnpickler(stream).load()
    unpickler = InertUnpickler(stream, spans.__getitem__)
    value = unpickler.load()
    keys = InertUnpickler(stream).load()
    start = stream.tell()
    for key in keys:
        (length,) = struct.unpack("<q", span.read(start, 8))
        spans[key] = span.part(start + 8, length * unpickler.widths[key])
        start += 8 + spans[key].size
    return value


def _bytes_of(data: Any) -> bytes:
    """The oldest protocols hold bytes as text."""
    if isinstance(data, Stub):
        return _bytes_of(data.arguments[0]) if data.arguments else b""
    return data.encode("latin1") if isinstance(data, str) else bytes(memoryview(data))


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, element: Element | None = None) -> Parts:
    if isinstance(storage, Stub):
        # A tensor in a plain pickle carries its storage as a file of its own.
        storage = _torch_before_zip(Span.of_bytes(_bytes_of(storage)))
    return [("", strided(element or storage.element, storage.span(), shape, strides, offset))]


def _tensor_of_newer_type(_: Stub, storage: Any, offset: int, shape: Any, strides: Any, *rest: Any) -> Parts:
    return _tensor(storage, offset, shape, strides, ELEMENTS.get(rest[2].__name__, CODED_FLOAT))


def _attributes(state: Any) -> Parts:
    """Python gives an object's `__dict__`, or that and its slots."""
    return [("", each) for each in (state if isinstance(state, tuple) else [state]) if each]


def _tensor_subclass(_: Stub, rebuild: Any, kind: type, arguments: Any, state: Any) -> Parts:
    attributes = _attributes(state)
    if kind.__name__ == "DTensor":
        # The rest says where the other shards are.
        return [("", {key: value for _, each in attributes for key, value in each.items()}["_local_tensor"])]
    return attributes if rebuild.__name__ == "_rebuild_wrapper_subclass" else [("", rebuild(*arguments)), *attributes]


def _numpy_array(dtype: Stub, data: Any, shape: Any = (), is_by_columns: bool = False) -> Parts:
    kind = dtype.arguments[0]
    if isinstance(data, list) or kind in ("O4", "O8"):
        return [("", data)]
    span = Span.of_bytes(_bytes_of(data))
    element = numpy_element(kind.__name__ if isinstance(kind, type) else dtype.state[1] + kind)
    if element and element.is_float and is_by_columns:
        return [("", strided(element, span, shape, column_major(shape)))]
    return [("", Array(element, span) if element else span)]


def _ordered_dict(stub: Stub, pairs: Any = ()) -> Parts:
    """A `state_dict` notes the version of each module in `_metadata`, which is no state."""
    attributes = {key: value for key, value in (stub.state or {}).items() if key != "_metadata"}
    return [("", stub.entries or dict(pairs)), *_attributes(attributes)]


def _set(_: Stub, members: Any = ()) -> Parts:
    return [("", set(members))]


def _bytes(stub: Stub, *_: Any) -> Parts:
    return [("", _bytes_of(stub))]


# By the name of the function that the pickle would call. Each is given the stub and the call's arguments.
REBUILDERS: dict[str, Callable[..., Parts]] = {
    "_rebuild_tensor": lambda _, *given: _tensor(*given[:4]),
    "_rebuild_tensor_v2": lambda _, *given: _tensor(*given[:4]),
    "_rebuild_tensor_v3": _tensor_of_newer_type,
    "_rebuild_qtensor": lambda _, *given: [*_tensor(*given[:4]), ("quantizer", given[4])],
    "_rebuild_parameter": lambda _, data, *rest: [("", data)],
    "_rebuild_parameter_with_state": lambda _, data, *rest: [("", data), *_attributes(rest[2])],
    "_rebuild_device_tensor_from_numpy": lambda _, data, *rest: [("", data)],
    "_rebuild_device_tensor_from_cpu_tensor": lambda _, data, *rest: [("", data)],
    "_rebuild_from_type": _tensor_subclass,
    "_rebuild_from_type_v2": _tensor_subclass,
    "_reconstruct": lambda stub, *_: _numpy_array(stub.state[2], stub.state[4], stub.state[1], stub.state[3]),
    "_reconstruct_array": lambda _, rebuild, given, state, *rest: _numpy_array(state[2], state[4], state[1], state[3]),
    "_frombuffer": lambda _, data, dtype, shape, order, *rest: _numpy_array(dtype, data, shape, order == "F"),
    "scalar": lambda _, dtype, data, *rest: _numpy_array(dtype, data),
    "OrderedDict": _ordered_dict,
    "set": _set,
    "frozenset": _set,
    "Decimal": lambda _, text, *rest: [("", float(text))],
    **dict.fromkeys(("encode", "bytes", "bytearray"), _bytes),
}
