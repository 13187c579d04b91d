"""Formats that only their own library reads. A program that writes one has that library."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import tempfile
from typing import Any

from arrays import ELEMENTS, Array, numpy_element
from spans import Span
from trees import Leaves, joined, leaves

# Flax's types of extension.
FLAX_ARRAYS = 1, 3


def _from_numpy(array: Any, path: str) -> Leaves:
    if not hasattr(array, "tobytes"):
        return leaves(array if isinstance(array, (str, bytes)) else str(array), path)
    if array.dtype.names:
        return (leaf for name in array.dtype.names for leaf in _from_numpy(array[name], joined(path, name)))
    if array.dtype.kind == "O":
        return (leaf for each in array.flat for leaf in _from_numpy(_as_text(each), path))
    element = numpy_element(array.dtype.str) or ELEMENTS.get(array.dtype.name)
    span = Span.of_bytes(array.tobytes())
    return leaves(Array(element, span) if element else span, path)


def _as_text(value: Any) -> Any:
    """h5py gives strings as bytes."""
    return value.decode("latin1") if isinstance(value, bytes) else value


def hdf5_leaves(span: Span, path: str) -> Leaves:
    h5py = importlib.import_module("h5py")
    with h5py.File(span.open(), "r") as file:
        names = ["/"]
        file.visit(names.append)
        for name in names:
            key = joined(path, name.strip("/").replace("/", "."))
            if isinstance(file[name], h5py.Dataset):
                yield from _from_numpy(file[name][...], key)
            for attribute, value in file[name].attrs.items():
                if getattr(value, "shape", None) == ():
                    yield from leaves(_as_text(value.item()), joined(key, attribute))
                else:
                    yield from _from_numpy(value, joined(key, attribute))


def orbax_leaves(folder: str) -> Leaves:
    tensorstore = importlib.import_module("tensorstore")
    store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder}/"}}
    for key in sorted(tensorstore.KvStore.open(store).result().list().result()):
        name, _, last = key.decode().rpartition("/")
        if driver := {".zarray": "zarr", "zarr.json": "zarr3"}.get(last):
            array = tensorstore.open({"driver": driver, "kvstore": {**store, "path": name}}, read=True).result()
            yield from _from_numpy(array.read().result(), name)


def msgpack_tree(span: Span) -> Any:
    """None if it is no msgpack, which has no magic number."""

    def extension(code: int, data: bytes) -> Any:
        if code not in FLAX_ARRAYS:
            return data
        _, dtype, numbers = msgpack.unpackb(data)
        return Array(ELEMENTS[dtype], Span.of_bytes(numbers)) if dtype in ELEMENTS else numbers

    try:
        msgpack = importlib.import_module("msgpack")
        return msgpack.unpackb(span.whole(), ext_hook=extension, strict_map_key=False)
    except (ImportError, ValueError, TypeError):
        return None


def sqlite_leaves(span: Span, path: str, log: str | None) -> Leaves:
    """Its pages follow the order of its writes, so its rows are read. From a copy, since opening it may write."""
    sqlite3 = importlib.import_module("sqlite3")
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "copy")
        with open(copy, "wb") as file:
            file.writelines(span.pieces())
        if log and os.path.exists(log):
            shutil.copyfile(log, f"{copy}-wal")
        with contextlib.closing(sqlite3.connect(copy)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name").fetchall()
            for (table,) in tables:
                yield from leaves(_rows_of(database, table), joined(path, table))


def _rows_of(database: Any, table: str) -> Any:
    columns = database.execute("SELECT name, pk FROM pragma_table_info(?)", [table]).fetchall()
    keys = [index for index, (_, is_key) in enumerate(columns) if is_key]
    order = f"ORDER BY {', '.join(str(index + 1) for index in keys)}" if keys else ""
    rows = database.execute('SELECT * FROM "{}" {}'.format(table.replace('"', '""'), order)).fetchall()
    # A table of names and values is a dict.
    if len(columns) == 2 and keys == [0] and all(isinstance(key, str) for key, _ in rows):
        return dict(rows)
    return [{name: value for (name, _), value in zip(columns, row)} for row in rows]
