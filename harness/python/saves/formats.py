"""The leaves of each kind of checkpoint file. A format is known by its content."""

from __future__ import annotations

import ast
import importlib
import json
import math
import os
import re
import struct
import tarfile
import zipfile

import libraries
import pickles
import texts
from arrays import CODED_FLOAT, ELEMENTS, Array, column_major, numpy_element, strided
from spans import Span
from trees import Leaves, Opaque, joined, leaves

SAFETENSORS_TYPES = {"BF16": "bfloat16", "BOOL": "bool", "C64": "complex64", "F8_E8M0": "float8_e8m0fnu"}
SAFETENSORS_TYPES |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
SAFETENSORS_TYPES |= {
    f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)
}
ZIP, SQLITE = b"PK\3\4", b"SQLite format 3\0"
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\0": "lzma", **{b"BZh%d1AY" % n: "bz2" for n in range(1, 10)}}
PICKLE = re.compile(rb"\x80[\2-\5]|\([dl]p\d+\n|c[\w.]+\n\w+\np\d+\n")
MSGPACK_MAP = re.compile(rb"([\x81-\x8f]|\xde..)[\xa1-\xbf\xd9]", re.DOTALL)
# What `torch.save` puts beside the pickle and its storages.
TORCH_BOOKKEEPING = re.compile(r"[^/]+/((data|constants)(/.*|\.pkl)|version|byteorder|\..*)")
DEEPEST_WRAPPING = 8


def leaves_of(span: Span, file: str) -> Leaves:
    folder, name = os.path.split(file)
    if name.endswith(".distcp"):
        found = _distributed_checkpoint(span, folder, name)
    elif name == "manifest.ocdbt" and os.path.exists(os.path.join(folder, "_METADATA")):
        found = libraries.orbax_leaves(folder)
    elif name == "manifest.ocdbt" and os.path.exists(os.path.join(folder, "..", "_METADATA")):
        # Each process has a manifest too, and the one beside the metadata joins them.
        found = iter(())
    elif span.read(0, len(SQLITE)) == SQLITE:
        found = libraries.sqlite_leaves(span, "", f"{file}-wal")
    else:
        found = _by_content(span, "", 0)
    return _with_bytes_read(found, 0)


def _with_bytes_read(found: Leaves, depth: int) -> Leaves:
    """Bytes inside a save are often a save themselves."""
    for path, leaf, is_logged in found:
        if isinstance(leaf, Span):
            yield from _inner(leaf, path, depth + 1, may_be_text=False)
        else:
            yield path, leaf, is_logged


def _inner(span: Span, path: str, depth: int, may_be_text: bool = True) -> Leaves:
    """One that cannot be read does not spoil the rest of its file."""
    try:
        yield from _with_bytes_read(_by_content(span, path, depth, may_be_text), depth)
    except Exception:
        yield path, Opaque(span.digest()), False


def _by_content(span: Span, path: str, depth: int, may_be_text: bool = True) -> Leaves:
    if depth > DEEPEST_WRAPPING:
        raise ValueError("it is wrapped too many times")
    head = span.read(0, 512)
    if head.startswith(ZIP):
        return _zip(zipfile.ZipFile(span.open()), path, depth)
    if compression := next((name for magic, name in COMPRESSIONS.items() if head.startswith(magic)), None):
        return _by_content(Span.unpacked(importlib.import_module(compression).open(span.open())), path, depth + 1)
    if head[257:262] == b"ustar":
        return _tar(span, path, depth)
    if head.startswith(b"\x93NUMPY"):
        return _npy(span, path)
    if head.startswith(b"\x89HDF"):
        return libraries.hdf5_leaves(span, path)
    if head.startswith(SQLITE):
        return libraries.sqlite_leaves(span, path, None)
    if head[8:10] == b'{"' and head[4:8] == bytes(4):
        return _safetensors(span, path)
    if PICKLE.match(head):
        return pickles.pickled_leaves(span, path)
    if MSGPACK_MAP.match(head) and (tree := libraries.msgpack_tree(span)):
        return leaves(tree, path)
    if may_be_text and texts.is_text(head):
        return texts.text_leaves(span, path)
    return iter([(path, Opaque(span.digest()), False)])


def _zip(archive: zipfile.ZipFile, path: str, depth: int) -> Leaves:
    members = [member for member in archive.infolist() if not member.is_dir()]
    names = {member.filename for member in members}
    root = members[0].filename.split("/")[0] if members else ""
    if f"{root}/data.pkl" in names and names & {f"{root}/version", f"{root}/.data/version"}:
        yield from pickles.torch_leaves(archive, f"{root}/data.pkl", path)
        if f"{root}/constants.pkl" in names:
            yield from pickles.torch_leaves(archive, f"{root}/constants.pkl", joined(path, "constants"))
        # The root is named for the file, which may have been a temporary one.
        members = [member for member in members if not TORCH_BOOKKEEPING.fullmatch(member.filename)]
    else:
        root = ""
    for member in members:
        name, stream = member.filename.removeprefix(f"{root}/"), archive.open(member)
        if name.endswith(".npy"):
            yield from _inner(Span(stream, member.file_size), joined(path, name.removesuffix(".npy")), depth + 1)
        else:
            # Keras's weights have the same keys as in a file of their own.
            key = path if name == "model.weights.h5" else joined(path, name)
            yield from _inner(Span.unpacked(stream), key, depth + 1)


def _tar(span: Span, path: str, depth: int) -> Leaves:
    with tarfile.open(fileobj=span.open(), mode="r:") as archive:
        for member in sorted(archive, key=lambda each: each.name):
            key = joined(path, member.name.removeprefix("./"))
            if member.isfile():
                yield from _inner(Span(archive.extractfile(member), member.size), key, depth + 1)
            elif member.linkname:
                yield key, member.linkname, False


def _npy(span: Span, path: str) -> Leaves:
    """A file may hold several arrays in a row."""
    count = 0
    while span.size:
        count += 1
        key = joined(path, "" if count == 1 else f"array{count}" if count <= pickles.MOST_NAMED_PICKLES else "arrays")
        size_code = "<H" if span.read(0, 8)[6] == 1 else "<I"
        start = 8 + struct.calcsize(size_code)
        (size,) = struct.unpack(size_code, span.read(8, start - 8))
        header = ast.literal_eval(span.read(start, size).decode())
        description, shape, data = header["descr"], header["shape"], span.part(start + size)
        element = numpy_element(str(description))
        if not element:
            # Objects are pickled, and records are compared as bytes.
            yield key, data, False
            return
        width = int(re.findall(r"\d+", description)[0]) * (4 if "U" in description else 1)
        own = data.part(0, width * math.prod(shape))
        is_by_columns = header["fortran_order"] and element.is_float
        yield key, strided(element, own, shape, column_major(shape)) if is_by_columns else Array(element, own), False
        span = data.part(own.size)


def _safetensors(span: Span, path: str) -> Leaves:
    (size,) = struct.unpack("<Q", span.read(0, 8))
    header = json.loads(span.part(8, size).whole())
    notes = header.pop("__metadata__", None)
    for name, entry in sorted(header.items()):
        start, end = entry["data_offsets"]
        element = ELEMENTS.get(SAFETENSORS_TYPES.get(entry["dtype"], ""), CODED_FLOAT)
        yield joined(path, name), Array(element, span.part(8 + size + start, end - start)), False
    if notes:
        yield from leaves(notes, joined(path, "__metadata__"))


def _distributed_checkpoint(span: Span, folder: str, name: str) -> Leaves:
    """A shard is many `torch.save` files in a row, and the metadata says where each lies."""
    # Ranks that save without waiting for each other have a metadata file each.
    own = os.path.join(folder, f"{name.rpartition('_')[0]}.metadata")
    with open(own if os.path.exists(own) else os.path.join(folder, ".metadata"), "rb") as file:
        metadata = pickles.load(Span(file, os.fstat(file.fileno()).st_size))
    places = [(index.state["fqn"], place.state) for index, place in metadata.state["storage_data"].items()]
    end = 0
    for key, place in sorted(places, key=lambda each: each[0]):
        is_here = place["relative_path"] == name
        if is_here and (place.get("transform_descriptors") or span.read(place["offset"], len(ZIP)) == ZIP):
            yield key, span.part(place["offset"], place["length"]), False
            end = max(end, place["offset"] + place["length"])
    # Tensors in safetensors' format come last, all together.
    if end < span.size:
        yield "", span.part(end), False
