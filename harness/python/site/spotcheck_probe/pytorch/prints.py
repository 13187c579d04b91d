"""Fingerprints of PyTorch's tensors."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from .. import fingerprints
from ..fingerprints import MARKED, MOST_ROWS, TENSORS_TO_MARK, VALUES_AT_A_TIME, digest_of

# PyTorch cannot convert these, so their bytes stand for them.
PACKED_TYPES = ("torch.float4", "torch.bits")


def bytes_of(tensor: Any) -> bytes:
    """Of a contiguous tensor in main memory. NumPy may not be installed."""
    return bytes(_memory_of(tensor))


def _memory_of(tensor: Any) -> Any:
    """It is valid only for as long as the tensor lives."""
    size = tensor.numel() * tensor.element_size()
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""


class TensorPrints:
    def __init__(self, torch: Any, with_totals: bool) -> None:
        self.torch = torch
        self.with_totals = with_totals
        self.signs: Any = None

    def sample(self, tensors: list[Any]) -> list[Any]:
        share = fingerprints.share_of_samples(len(tensors))
        return [flat[:: fingerprints.stride_for(flat.numel(), share)] for flat in self._flats(tensors) if flat.numel()]

    def digest(self, tensors: list[Any]) -> str:
        return digest_of(bytes_of(self._joined(self.sample(tensors))))

    def are_zero(self, tensors: list[Any]) -> bool:
        return not self._joined(self.sample(tensors)).any()

    def of(self, part: str, name: str, tensors: list[Any], is_whole: bool = False) -> dict[str, Any]:
        values = self._joined(self.sample(tensors))
        finite = values.nan_to_num(0.0, 0.0, 0.0)
        signed = finite * self._signs(len(finite))
        return {
            **fingerprints.of_samples(part, name, bytes_of(values), len(tensors), float(finite.norm()), signed),
            "marks": self.marks(tensors),
            **self._extras(tensors, values, is_whole),
        }

    def _extras(self, tensors: list[Any], samples: Any, is_whole: bool) -> dict[str, Any]:
        return {
            **({"totals": self._totals(tensors)} if self.with_totals else {}),
            **({"whole": self._whole(tensors)} if is_whole else {}),
        }

    def layout(self, tensors: list[Any], notes: list[Any]) -> str:
        shapes = [() if self.torch.nn.parameter.is_lazy(each) else tuple(each.shape) for each in tensors]
        return fingerprints.layout_of([str(each.dtype) for each in tensors], shapes, notes)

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
                is_plain = type(piece) is self.torch.Tensor and piece.is_contiguous() and not piece.is_neg()
                held = piece.cpu()
                if not is_plain or held.dtype != dtype:
                    held = self.torch.empty(len(piece), dtype=dtype, device="cpu").copy_(held)
                digest = fingerprints.extended(digest, _memory_of(held))
        return fingerprints.written(digest)

    def marks(self, tensors: list[Any]) -> list[str]:
        flats = self._flats(tensors[:TENSORS_TO_MARK])
        return fingerprints.marks_of(self._joined([flat[:MARKED]]).tolist() for flat in flats)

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
        if self.signs is None or len(self.signs) < length:
            self.signs = self.torch.tensor(fingerprints.signs(length), dtype=self.torch.float64, device="cpu")
        return self.signs[:length]
