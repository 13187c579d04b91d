"""The leaves of each kind of checkpoint file. A format is known by its content."""

from __future__ import annotations

import ast
import importlib
import io
import json
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import pickles
from pickles import NUMPY_CODES, Leaves
from values import BFLOAT, PIECE_BYTES, Array, Opaque

SAFETENSORS_CODES = {"F64": "d", "F32": "f", "F16": "e", "BF16": BFLOAT, "I64": "q", "I32": "i", "I16": "h"}
# Pickles and JSON cannot be streamed.
LARGEST_READ_WHOLE = 256 * 2**20


def leaves_of(path: str) -> Leaves:
    with open(path, "rb") as file:
        head = file.read(512)
    folder, name = os.path.split(path)
    if name.endswith(".distcp"):
        return _distributed_checkpoint(folder, name)
    if name == "manifest.ocdbt":
        # Each process has a manifest too, and the one beside the metadata joins them.
        return _orbax(folder) if os.path.exists(os.path.join(folder, "_METADATA")) else iter(())
    if head.startswith(b"PK\3\4"):
        return _archive(zipfile.ZipFile(path))
    if head.startswith(b"\x93NUMPY"):
        return _npy("", partial(_opened, path))
    if head.startswith(b"\x89HDF"):
        return _hdf5(path)
    if head[8:10] == b'{"' and head[4:8] == bytes(4):
        return _safetensors(path)
    if head[:1] == b"\x80" and head[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        return pickles.leaves(pickles.load(io.BytesIO(_whole(path))))
    if head.startswith(b"tree\nversion="):
        return _lightgbm(path)
    if b"\0" not in head:
        return _text(path)
    # A database's pages follow the order of its writes, and not only what it holds.
    return iter(()) if head.startswith(b"SQLite format") else _opaque(path)


def _whole(path: str) -> bytes:
    if os.path.getsize(path) > LARGEST_READ_WHOLE:
        raise ValueError(f"it is over {LARGEST_READ_WHOLE // 2**20} MiB, in a format that cannot be streamed")
    with open(path, "rb") as file:
        return file.read()


def _text(path: str) -> Leaves:
    """Text that is not JSON is a log or settings, and differs harmlessly."""
    try:
        return pickles.leaves(json.loads(_whole(path)))
    except (json.JSONDecodeError, UnicodeDecodeError):
        return iter(())


def _opaque(path: str) -> Leaves:
    digest = 0
    with open(path, "rb") as file:
        while piece := file.read(PIECE_BYTES):
            digest = zlib.crc32(piece, digest)
    yield "", Opaque(digest), False


def _opened(path: str) -> IO[bytes]:
    return open(path, "rb")


def _opened_at(open_stream: Callable[[], IO[bytes]], offset: int) -> IO[bytes]:
    stream = open_stream()
    stream.seek(offset)
    return stream


def _archive(archive: zipfile.ZipFile) -> Leaves:
    if any(name.endswith("/data.pkl") for name in archive.namelist()):
        yield from pickles.torch_leaves(archive)
    for name in archive.namelist():
        if name.endswith(".npy"):
            yield from _npy(name.removesuffix(".npy"), partial(archive.open, name))
        elif name.endswith(".h5"):
            yield from _hdf5(archive.open(name))


def _npy(name: str, open_stream: Callable[[], IO[bytes]]) -> Leaves:
    with open_stream() as stream:
        size_code = "<H" if stream.read(8)[6] == 1 else "<I"
        (size,) = struct.unpack(size_code, stream.read(struct.calcsize(size_code)))
        header = ast.literal_eval(stream.read(size).decode())
        start = stream.tell()
    if code := NUMPY_CODES.get(str(header["descr"])[1:]):
        yield name, Array(code, math.prod(header["shape"]), partial(_opened_at, open_stream, start)), False


def _safetensors(path: str) -> Leaves:
    with open(path, "rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    for name, entry in sorted(header.items()):
        at = partial(_opened_at, partial(_opened, path), 8 + size + entry["data_offsets"][0])
        yield name, Array(SAFETENSORS_CODES.get(entry["dtype"], "B"), math.prod(entry["shape"]), at), False


def _distributed_checkpoint(folder: str, name: str) -> Leaves:
    """A shard is many `torch.save` files in a row, and the metadata says where each lies."""
    metadata = pickles.load(io.BytesIO(_whole(os.path.join(folder, ".metadata"))))
    places = [(index.state["fqn"], place.state) for index, place in metadata.state["storage_data"].items()]
    with open(os.path.join(folder, name), "rb") as file:
        for key, place in sorted(places, key=lambda each: each[0]):
            if place["relative_path"] == name:
                file.seek(place["offset"])
                yield from pickles.torch_leaves(zipfile.ZipFile(io.BytesIO(file.read(place["length"]))), key)


def _from_numpy(name: str, array: Any) -> Leaves:
    code = BFLOAT if str(array.dtype) == BFLOAT else NUMPY_CODES.get(array.dtype.str[1:])
    if code:
        yield name, Array(code, array.size, lambda: io.BytesIO(array.tobytes())), False


def _hdf5(source: Any) -> Leaves:
    """A program that writes these has h5py, as one that uses Orbax has TensorStore."""
    h5py = importlib.import_module("h5py")
    with h5py.File(source, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset):
                yield from _from_numpy(name.replace("/", "."), file[name][...])


def _orbax(folder: str) -> Leaves:
    tensorstore = importlib.import_module("tensorstore")
    store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder}/"}}
    for key in sorted(tensorstore.KvStore.open(store).result().list().result()):
        name, _, last = key.decode().rpartition("/")
        if driver := {".zarray": "zarr", "zarr.json": "zarr3"}.get(last):
            array = tensorstore.open({"driver": driver, "kvstore": {**store, "path": name}}, read=True).result()
            yield from _from_numpy(name, array.read().result())


def _lightgbm(path: str) -> Leaves:
    with open(path) as file:
        for line in file:
            key, _, numbers = line.partition("=")
            if key in ("threshold", "leaf_value"):
                yield f"trees.{key}", [float(number) for number in numbers.split()], False
