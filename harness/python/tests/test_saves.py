import contextlib
import gzip
import json
import os
import pickle
import random
import sqlite3
import subprocess
import sys
import zipfile

import numpy
import pytest
import torch
import values
from contents import contents_of
from read import summary_of
from save_formats import FORMATS, channels_last, torch_bytes
from spotcheck_diagnosis.values import describe

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def read(tmp_path):
    """By name. Each call has a file of its own."""

    def read(content):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        summary = summary_of(str(path))
        assert "failure" not in summary
        return {value["name"]: value for value in summary["values"]}

    return read


def kinds(found):
    return {name: value["kind"] for name, value in found.items() if name != "(text)"}


@pytest.mark.parametrize("name", FORMATS)
def test_any_number_that_is_altered_or_tensor_that_is_removed_shows(name, tmp_path):
    def telling(tensors):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        written = FORMATS[name](tensors, folder / "save")
        summaries = [summary_of(str(path)) for path in (written if isinstance(written, list) else [folder / "save"])]
        assert not [summary["failure"] for summary in summaries if "failure" in summary]
        found = [value for summary in summaries for value in summary["values"] if value["kind"] != "whole"]
        is_opaque = name in ("npz, records", "pickle, bytes", "raw floats", "YAML, NumPy")
        assert any(value["kind"] == "bytes" for value in found) == is_opaque
        return sorted((value["name"], value["kind"], value["digest"]) for value in found)

    draw = random.Random(name)
    # Eighths up to 2 are exact in every type.
    numbers = lambda: torch.tensor([draw.randrange(1, 16) / 8 for _ in range(24)]).reshape(2, 3, 2, 2)  # noqa: E731
    tensors = {key: numbers() for key in ("first", "second", "third")}
    original = telling(tensors)
    assert telling({key: tensor.clone() for key, tensor in tensors.items()}) == original
    for key, tensor in tensors.items():
        assert telling({other: each for other, each in tensors.items() if other != key}) != original
        for index in draw.choice([0, 23]), draw.randrange(24):
            altered = tensor.clone()
            altered.view(-1)[index] *= -1
            assert telling({**tensors, key: altered}) != original


@pytest.mark.parametrize(
    "convert",
    [
        channels_last,
        lambda x: x.permute(3, 1, 0, 2),
        lambda x: x[1:, ::2, :, 1],
        lambda x: x[:, :1].expand(2, 9, 4, 5),
        lambda x: x.bfloat16().mT,
        lambda x: torch.complex(x, x + 1).mT,
        *(lambda x, kind=kind: x.to(getattr(torch, f"float8_{kind}")) for kind in ("e4m3fn", "e5m2", "e4m3fnuz")),
    ],
)
def test_a_tensor_reads_the_same_however_it_is_laid_out_and_is_found_by_its_content(convert, read, tmp_path):
    tensor = convert(torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0)))
    saved = read(torch_bytes({"w": tensor}))["w"]
    assert saved == read(torch_bytes({"w": tensor.contiguous().clone()}))["w"]
    (tmp_path / "save").write_bytes(torch_bytes({"w": tensor}))
    [found] = contents_of(str(tmp_path / "save"))["keys"]
    assert (saved["kind"], found["mark"]) == ("tensor", describe(tensor)["contents"][0]["mark"])


def test_a_dtensor_reads_as_its_shard(read, tmp_path):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        saved = torch_bytes({"w": distribute_tensor(torch.arange(4.0), init_device_mesh("cpu", (1,)), [Shard(0)])})
    finally:
        torch.distributed.destroy_process_group()
    assert read(saved) == read(torch_bytes({"w": torch.arange(4.0)}))


def test_the_names_and_digests_that_stored_replays_hold_are_kept(read):
    state = {"layers": [torch.arange(3.0), torch.ones(2)], "rng": (3, (1, 2), None), "log": [{"loss": 0.5}], "w": 0.25}
    assert [(name, each["kind"], each["digest"]) for name, each in read(torch_bytes(state)).items()] == [
        ("layers.#", "tensor", "c219c18b"),
        ("rng.#", "whole", "d4ec26ed"),
        ("log.#.loss", "logged", "869ef18d"),
        ("w", "float", "587fdc05"),
    ]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_pickle_is_run(read, tmp_path):
    trap = {"trap": Trap(str(tmp_path / "sprung"))}
    for content in pickle.dumps(trap), torch_bytes(trap), pickle.dumps({"trap": pickle.dumps(trap["trap"])}):
        assert kinds(read(content)) == {"trap": "whole"}
    assert not (tmp_path / "sprung").exists()


def test_a_set_reads_the_same_under_any_hash_seed(read):
    program = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps({(c, ord(c) / 2) for c in 'abcdefgh'}))"
    one, other = (subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": n}) for n in "12")
    assert one != other and read(one) == read(other)


def test_keys_that_hold_nothing_are_keys_and_a_cycle_ends(read):
    state = {"best": None, "replay": [], "w": 0.5}
    state["itself"] = state
    assert kinds(read(pickle.dumps(state))) == {"best": "whole", "replay": "whole", "w": "float"}


@pytest.mark.parametrize(
    "content",
    [
        torch_bytes({"w": torch.ones(999)})[:1000],
        torch_bytes({"w": torch.ones(999)}, _use_new_zipfile_serialization=False)[:-4],
        pickle.dumps([0.5] * 99)[:-9],
        gzip.compress(b"w: 0.5" * 99)[:-9],
        b"[" * 100_000,
    ],
    ids=["zip", "torch before zip", "pickle", "gzip", "too deep"],
)
def test_a_file_that_cannot_be_parsed_is_compared_as_bytes(content, tmp_path):
    (tmp_path / "one").write_bytes(content)
    (tmp_path / "other").write_bytes(content[:-1])
    one, other = summary_of(str(tmp_path / "one")), summary_of(str(tmp_path / "other"))
    assert one["failure"] and [value["kind"] for value in one["values"]] == ["bytes"]
    assert one["values"] != other["values"]


def test_a_member_that_cannot_be_parsed_spoils_no_other(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "save", "w") as archive:
        archive.writestr("torn.pth", torch_bytes(torch.ones(9))[:200])
        archive.writestr("data", '{"rate": 0.5}')
    assert kinds(read((tmp_path / "save").read_bytes())) == {"torn.pth": "bytes", "data.rate": "float"}


def test_keys_past_the_limit_are_folded_and_each_still_counts(read, monkeypatch):
    monkeypatch.setitem(values.MOST_NAMED, "float", 20)
    state = {"ema": {f"layer{index}": 0.5 for index in range(200)}, "clock": 1.5}
    original = read(json.dumps(state))
    assert "clock" in original and len(original) <= 20 + values.GROUPS
    assert sum(value["count"] for value in original.values()) == 201
    assert read(json.dumps({**state, "ema": dict(reversed(state["ema"].items()))})) == original
    for key in list(state["ema"])[::13]:
        rest = {other: 0.5 for other in state["ema"] if other != key}
        for ema in rest, {**rest, key: 0.25}, {**rest, f"{key}x": 0.5}:
            assert read(json.dumps({**state, "ema": ema})) != original


@pytest.mark.parametrize(
    "text, expected",
    [
        (
            "step: 3\nopt:\n  v: -1e-3 # was 2.5\n  name: sgd\nw: .nan",
            "step whole, opt.v float, opt.name whole, w float",
        ),
        ("w:\n- 0.5\n- 1.5\nlog:\n- loss: 0.5\n- loss: 0\nv: 0.5", "w.# float, log.#.loss logged, v float"),
        ("[opt]\nv = [\n  0.5,\n  1.5,\n]\n[[runs]]\nloss = 0.5", "opt.v float, runs.#.loss logged"),
        ("step=3 w=0.5\r\nsaved=2026-01-02T03:04:05.6\r\n", "step whole, w float, saved whole"),
        ("opt: {v: 0.5, t: 3}", "opt.v float, opt.t whole"),
        ("3 0.5\n", "column1 whole, column2 float"),
        ("step,loss\n1,0.5\n2,0\n", "#.step whole, #.loss logged"),
        ("step=1 loss=0.5\nstep=2 loss=0.4", "step whole, loss logged"),
        ("rate: 0.1\nEpoch 1 ended with loss 0.5", "rate logged, Epoch whole, loss logged"),
        ('{"loss": 0.5}\n{"loss": 1}\n', "#.loss logged"),
        ("", ""),
    ],
)
def test_each_number_of_a_text_has_a_key(text, expected, read):
    assert ", ".join(f"{name} {kind}" for name, kind in kinds(read(text)).items()) == expected


@pytest.mark.parametrize("form", ["time: {}\nw: 0.5", "time={} w=0.5", "{} 0.5", "{}\n0.5\n", "at {} it was 0.5"])
def test_a_clock_hides_no_other_number(form, read):
    early, late = read(form.format(100.25)), read(form.format(200.75))
    assert [value["size"] for name, value in early.items() if value != late[name]] == [100.25]
    assert 0.5 in [value["size"] for value in early.values()]


def test_a_long_log_is_one_value_and_a_long_table_is_not(read):
    log = read("".join(f"12:00:01 INFO step {step} has loss {1 / step}\n" for step in range(1, 9001)))
    assert [(value["kind"], value["count"]) for value in log.values()] == [("logged", 9000)]
    assert kinds(read("\n".join(map(str, numpy.linspace(0, 1, 9000))))) == {"#.column1": "float"}


def test_a_database_is_read_with_its_log_and_left_as_it_was(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE trials (score); INSERT INTO trials VALUES (0.5)")
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        [value] = summary_of(str(tmp_path / "db"))["values"]
        assert (value["name"], value["size"]) == ("trials.#.score", 0.5)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
