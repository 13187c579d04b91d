"""Fingerprints of live values, in the form of the history's `Fingerprint`."""

from __future__ import annotations

import ctypes
import math
import zlib
from collections.abc import Iterator
from typing import Any

# Reading all of a large model at each update would cost as much as the update, so it is sampled evenly.
SAMPLES = 16_384
LEAST_SAMPLES_OF_A_TENSOR = 16
SKETCH = 4
MARKED = 16
MOST_ROWS = 4096
VALUES_AT_A_TIME = 2**20
# PyTorch cannot convert these, so their bytes stand for them.
PACKED_TYPES = ("torch.float4", "torch.bits")


def digest_of(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def of_number(part: str, name: str, value: float) -> dict[str, Any]:
    finite = float(value) if math.isfinite(value) else 0.0
    kind = "float" if isinstance(value, float) else "whole"
    exact = of_bytes(part, name, repr(float(value)).encode())
    return {**exact, "kind": kind, "size": abs(finite), "sketch": [finite]}


def of_numbers(part: str, name: str, values: list[float]) -> dict[str, Any]:
    """An integer and the float of the same value are alike, since a save may turn one into the other."""
    values = [float(value) for value in values]
    mean = of_number(part, name, sum(values) / len(values))
    # The second sum shows two values that have changed places.
    by_place = of_number(part, name, sum(place * value for place, value in enumerate(values)) / len(values) ** 2)
    return {**mean, "digest": digest_of(repr(values).encode()), "sketch": mean["sketch"] + by_place["sketch"]}


def of_bytes(part: str, name: str, data: bytes) -> dict[str, Any]:
    return {"part": part, "name": name, "kind": "bytes", "digest": digest_of(data), "size": 0, "sketch": []}


def bytes_of(tensor: Any) -> bytes:
    """Of a contiguous tensor in main memory. NumPy may not be installed."""
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size())


class TensorPrints:
    def __init__(self, torch: Any, with_totals: bool) -> None:
        self.torch = torch
        self.with_totals = with_totals
        self.signs: Any = None

    def sample(self, tensors: list[Any]) -> list[Any]:
        share = max(LEAST_SAMPLES_OF_A_TENSOR, SAMPLES // max(1, len(tensors)))
        # An odd stride does not keep to one column of a matrix whose width is even.
        return [flat[:: flat.numel() // share | 1] for flat in self._flats(tensors) if flat.numel()]

    def digest(self, tensors: list[Any]) -> str:
        return digest_of(bytes_of(self._joined(self.sample(tensors))))

    def are_zero(self, tensors: list[Any]) -> bool:
        return not self._joined(self.sample(tensors)).any()

    def of(self, part: str, name: str, tensors: list[Any], is_whole: bool = False) -> dict[str, Any]:
        values = self._joined(self.sample(tensors))
        finite = values.nan_to_num(0.0, 0.0, 0.0)
        signed = finite * self._signs(len(finite))
        return {
            **of_bytes(part, name, bytes_of(values)),
            "kind": "tensor",
            "count": len(tensors),
            "size": float(finite.norm()),
            "sketch": [float(signed[column::SKETCH].sum()) for column in range(SKETCH)],
            "marks": self._marks(tensors),
            **({"totals": self._totals(tensors)} if self.with_totals else {}),
            **({"whole": self._whole(tensors)} if is_whole else {}),
        }

    def layout(self, tensors: list[Any], notes: list[Any]) -> str:
        """With a note on each. The type of a lone number is left out, since an optimizer's load may widen it."""
        shapes = [() if self.torch.nn.parameter.is_lazy(each) else tuple(each.shape) for each in tensors]
        types = [str(each.dtype) if shape else "" for each, shape in zip(tensors, shapes)]
        return digest_of(repr([types, shapes, notes]).encode())

    def rows(self, tensors: list[Any]) -> list[str]:
        """One digest for each sample of a batch, whichever batch it is put in."""
        batched = [tensor for tensor in tensors if tensor.dim() > 0]
        return [self.digest([row]) for row in batched[0][:MOST_ROWS]] if batched else []

    def _totals(self, tensors: list[Any]) -> list[float]:
        """Of every value, so that the shards' totals add up to those of the whole, however it is cut."""
        total = squares = 0.0
        for flat in self._flats(tensors):
            for piece in flat.split(VALUES_AT_A_TIME):
                values = piece.cpu().to(self.torch.float64).nan_to_num(0.0, 0.0, 0.0)
                total += float(values.sum())
                squares += float(values.dot(values))
        return [total, squares]

    def _whole(self, tensors: list[Any]) -> str:
        digest = 0
        for flat in self._flats(tensors):
            dtype = self.torch.float64 if flat.numel() == 1 else flat.dtype
            for piece in flat.split(VALUES_AT_A_TIME):
                copy = self.torch.empty(len(piece), dtype=dtype, device="cpu").copy_(piece.cpu())
                digest = zlib.crc32(bytes_of(copy), digest)
        return f"{digest:08x}"

    def _marks(self, tensors: list[Any]) -> list[str]:
        """The save reader marks tensors in the same way, so one can be found again in a checkpoint."""
        for flat in self._flats(tensors[:4]):
            head = self._joined([flat[:MARKED]]).tolist()
            if len(set(head)) > 1:
                return [digest_of(repr(head).encode())]
        return []

    def _flats(self, tensors: list[Any]) -> Iterator[Any]:
        """The real numbers that each tensor holds here, in the order of their indexes, whatever its strides."""
        torch = self.torch
        for tensor in tensors:
            if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
                continue
            tensor = tensor.detach()
            if hasattr(tensor, "to_local"):
                # A shard, since gathering it would make the ranks wait for each other.
                yield from self._flats([tensor.to_local()])
            elif hasattr(tensor, "__tensor_flatten__"):
                yield from self._flats([getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]])
            elif tensor.layout != torch.strided:
                dense = tensor.to_dense if tensor.is_mkldnn else tensor._values if tensor.is_sparse else tensor.values
                yield from self._flats([dense()])
            elif tensor.is_quantized:
                yield tensor.dequantize().reshape(-1)
            elif tensor.is_complex():
                yield torch.view_as_real(tensor.resolve_conj()).reshape(-1)
            # FSDP frees the memory of a tensor that it is not using, and leaves the shape.
            elif tensor.untyped_storage().nbytes() > 0:
                is_packed = str(tensor.dtype).startswith(PACKED_TYPES)
                yield (tensor.view(torch.uint8) if is_packed else tensor).reshape(-1)

    def _joined(self, samples: list[Any]) -> Any:
        torch = self.torch
        empty = torch.zeros(0, dtype=torch.float64, device="cpu")
        return torch.cat([empty, *(each.cpu().to(torch.float64) for each in samples)])

    def _signs(self, length: int) -> Any:
        """Signs that look random make the distance between two sketches about that between their tensors."""
        if self.signs is None or len(self.signs) < length:
            places = self.torch.arange(1, length + 1, dtype=self.torch.float64, device="cpu")
            self.signs = (places * places).sin().sign()
        return self.signs[:length]
