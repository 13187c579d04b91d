"""Fingerprints of PyTorch's tensors."""

from __future__ import annotations

import ctypes
import itertools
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
        self._plain_classes = torch.Tensor, torch.nn.Parameter
        self._usual_types = {torch.float16, torch.bfloat16, torch.float32, torch.float64}

    def sample(self, tensors: list[Any]) -> list[Any]:
        share = fingerprints.share_of_samples(len(tensors))
        samples = []
        for tensor in tensors:
            if self._is_plain(tensor):
                stride = fingerprints.stride_for(length := tensor.numel(), share)
                samples.append(tensor.as_strided((len(range(0, length, stride)),), (stride,)))
                continue
            for flat in filter(len, self._flats([tensor])):
                # The flat form may be a whole copy, as under `channels_last`, and a view would keep it in memory.
                samples.append(flat[:: fingerprints.stride_for(len(flat), share)].clone())
        return samples

    def _is_plain(self, tensor: Any) -> bool:
        """Nearly all are, and one view of its memory then gives a tensor's samples."""
        is_usual = type(tensor) in self._plain_classes and tensor.dtype in self._usual_types
        is_dense = is_usual and tensor.layout is self.torch.strided and not (tensor.is_meta or tensor.is_nested)
        return bool(is_dense and tensor.is_contiguous() and tensor.untyped_storage().nbytes())

    def digest(self, tensors: list[Any]) -> str:
        return digest_of(bytes_of(self._joined(self.sample(tensors))))

    def are_zero(self, tensors: list[Any]) -> bool:
        return not self._joined(self.sample(tensors)).any()

    def of(self, part: str, name: str, tensors: list[Any], is_whole: bool = False) -> dict[str, Any]:
        values = self._joined(self.sample(tensors))
        return {
            **self._of_samples(part, name, values, len(tensors)),
            "marks": self.marks(tensors),
            **self._extras(tensors, values, is_whole),
        }

    def _of_samples(self, part: str, name: str, values: Any, count: int) -> dict[str, Any]:
        finite = values.nan_to_num(0.0, 0.0, 0.0)
        signed = finite * self._signs(len(finite))
        return fingerprints.of_samples(part, name, bytes_of(values), count, float(finite.norm()), signed)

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
        return fingerprints.marks_of(flat[:MARKED].cpu().double().tolist() for flat in flats if len(flat) > 1)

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
        """Each copy from a GPU makes it wait, so samples are joined where they are, and copied together."""
        torch = self.torch
        pieces = [torch.zeros(0, dtype=torch.float64, device="cpu")]
        with torch.no_grad():
            for (kind, dtype, _), run in itertools.groupby(samples, lambda each: (type(each), each.dtype, each.device)):
                alike = list(run)
                if len(alike) > 1 and kind is torch.Tensor and dtype in self._usual_types:
                    # With `out`, autocast leaves the call alone.
                    alike = [torch.cat(alike, out=alike[0].new_empty(0))]
                pieces += [each.cpu().double() for each in alike]
            return torch.cat(pieces)

    def _signs(self, length: int) -> Any:
        if self.signs is None or len(self.signs) < length:
            self.signs = self.torch.tensor(fingerprints.signs(length), dtype=self.torch.float64, device="cpu")
        return self.signs[:length]
