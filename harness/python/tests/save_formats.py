"""Ways to save a dict of float tensors, by name. Each is given the tensors and the path to write."""

import bz2
import collections
import configparser
import contextlib
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import numpy
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
import yaml


class Tagged(torch.Tensor):
    pass


class Boxed:
    def __init__(self, *held):
        self.held = held

    def __reduce__(self):
        return Boxed, self.held


def each(convert, tensors):
    return {name: convert(tensor) for name, tensor in tensors.items()}


def lists(tensors):
    return each(torch.Tensor.tolist, tensors)


def floats(tensors):
    return {f"{name}_{i}": x for name, tensor in tensors.items() for i, x in enumerate(tensor.flatten().tolist())}


def torch_bytes(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def with_attribute(tensor):
    holder = torch.zeros(1)
    holder.moment = tensor
    return holder


def by_torch(convert, **options):
    return lambda tensors, path: torch.save(each(convert, tensors), path, **options)


def by_pickle(convert, protocol=4):
    return lambda tensors, path: path.write_bytes(pickle.dumps(each(convert, tensors), protocol))


def by_numpy(convert):
    def write(tensors, path):
        with path.open("wb") as file:
            numpy.savez_compressed(file, **each(lambda tensor: convert(tensor.numpy()), tensors))

    return write


def as_text(write):
    return lambda tensors, path: path.write_text(write(tensors), "utf-8")


def zipped(tensors, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, tensor in tensors.items():
            archive.writestr(f"{name}.pth", torch_bytes({"weight": tensor}))


def tarred(tensors, path):
    with tarfile.open(path, "w:gz") as archive:
        for name, tensor in tensors.items():
            member, data = tarfile.TarInfo(f"./{name}.pt"), torch_bytes(tensor)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def arrays_in_a_row(tensors, path):
    with path.open("wb") as file:
        for tensor in tensors.values():
            numpy.save(file, tensor.numpy())


def distributed(use_collectives=True, **options):
    def write(tensors, path):
        writer = dcp.FileSystemWriter(path.parent, **options)
        dcp.save({**tensors, "step": 3}, storage_writer=writer, no_dist=True, use_collectives=use_collectives)
        return sorted(path.parent.glob("*.distcp"))

    return write


def database(columns):
    def write(tensors, path):
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.execute(f"CREATE TABLE state ({columns})")
            db.executemany("INSERT INTO state VALUES (?, ?)", floats(tensors).items())

    return write


def ini(tensors):
    parser = configparser.ConfigParser()
    parser.read_dict({name: floats({"w": tensor}) for name, tensor in tensors.items()})
    parser.write(text := io.StringIO())
    return text.getvalue()


def savetxt(columns):
    return lambda tensors, path: numpy.savetxt(path, numpy.reshape([*floats(tensors).values()], (-1, columns)))


def scripted(tensors, path):
    module = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(module.weight), torch.nn.init.zeros_(module.bias)
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    torch.jit.trace(module, torch.ones(1)).save(str(path))


def same(value):
    return value


def channels_last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


def fp8(tensor):
    return tensor.to(torch.float8_e4m3fn)


FORMATS = {
    "torch": by_torch(same),
    "torch before zip": by_torch(same, _use_new_zipfile_serialization=False),
    "torch, bfloat16": by_torch(torch.Tensor.bfloat16),
    "torch, fp8": by_torch(fp8),
    "torch, complex": by_torch(lambda x: torch.complex(x * 0, x)),
    "torch, channels_last": by_torch(channels_last),
    "torch, sparse": by_torch(torch.Tensor.to_sparse),
    "torch, quantized": by_torch(lambda x: torch.quantize_per_tensor(x, 0.125, 0, torch.qint8)),
    "torch, parameters": by_torch(torch.nn.Parameter),
    "torch, subclass": by_torch(lambda x: x.as_subclass(Tagged)),
    "torch, attribute": by_torch(with_attribute),
    "TorchScript": scripted,
    "zip of torch files": zipped,
    "tar.gz": tarred,
    "gzip": lambda tensors, path: path.write_bytes(gzip.compress(torch_bytes(tensors))),
    "bz2": lambda tensors, path: path.write_bytes(bz2.compress(pickle.dumps(lists(tensors)))),
    "xz": lambda tensors, path: path.write_bytes(lzma.compress(json.dumps(lists(tensors)).encode(), preset=0)),
    "distributed": distributed(),
    "distributed, a file for each tensor": distributed(single_file_per_rank=False),
    "distributed, metadata for each rank": distributed(use_collectives=False),
    "distributed, safetensors": distributed(serialization_format=dcp.filesystem.SerializationFormat.SAFETENSORS),
    "safetensors": safetensors.torch.save_file,
    "safetensors, fp8": lambda tensors, path: safetensors.torch.save_file(each(fp8, tensors), path),
    "npz": by_numpy(same),
    "npz, by columns": by_numpy(numpy.asfortranarray),
    "npz, complex": by_numpy(lambda x: x * 1j),
    "npz, big-endian": by_numpy(lambda x: x.astype(">f8")),
    "npz, records": by_numpy(lambda x: x.view([("w", "f4")])),
    "npz, objects": by_numpy(lambda x: numpy.array({"w": x})),
    "arrays in a row": arrays_in_a_row,
    **{f"pickle {protocol}": by_pickle(torch.Tensor.numpy, protocol) for protocol in (0, 2, 4, 5)},
    "pickle, tensors": by_pickle(same),
    "pickle, reduce arguments": by_pickle(lambda x: Boxed("w", x.numpy())),
    "pickle, bytes": by_pickle(lambda x: x.numpy().tobytes(), 2),
    "pickle, sets": by_pickle(lambda x: set(floats({"w": x}).items()), 2),
    "pickle, deques": by_pickle(lambda x: collections.deque(x.tolist(), 9)),
    "pickles in a row": lambda tensors, path: path.write_bytes(b"".join(map(pickle.dumps, lists(tensors).values()))),
    "raw floats": lambda tensors, path: numpy.array([*floats(tensors).values()]).tofile(path),
    "SQLite, names and values": database("name TEXT PRIMARY KEY, value REAL"),
    "SQLite, rows": database("name, value"),
    "JSON": as_text(lambda tensors: json.dumps(lists(tensors))),
    "JSON with a BOM and NaN": as_text(lambda tensors: "\ufeff" + json.dumps({**floats(tensors), "best": numpy.nan})),
    "JSON lines": as_text(lambda tensors: "\n".join(json.dumps({"w": x}) for x in floats(tensors).values())),
    "YAML": as_text(lambda tensors: yaml.dump({"model": lists(tensors)})),
    "YAML, flow": as_text(lambda tensors: yaml.dump(lists(tensors), default_flow_style=True, width=40)),
    "YAML, records": as_text(lambda tensors: yaml.dump([{"k": k, "w": x} for k, x in floats(tensors).items()])),
    "YAML, NumPy": as_text(lambda tensors: yaml.dump(each(torch.Tensor.numpy, tensors))),
    "TOML": as_text(
        lambda tensors: "".join(f"[{k}]\nw = {json.dumps(x, indent=2)}\n" for k, x in lists(tensors).items())
    ),
    "INI": as_text(ini),
    "pairs on one line": as_text(lambda tensors: " ".join(f"{k}={x}" for k, x in floats(tensors).items())),
    "hexadecimal floats": as_text(lambda tensors: "\n".join(f"{k} {x.hex()}" for k, x in floats(tensors).items())),
    "Python's repr": as_text(lambda tensors: repr(lists(tensors))),
    "savetxt, a column": savetxt(1),
    "savetxt, a table": savetxt(4),
}
