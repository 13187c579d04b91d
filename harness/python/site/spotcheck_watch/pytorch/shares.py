"""PyTorch's fingerprints, with a checksum that can be added up over the ranks, however they have split a tensor."""

from __future__ import annotations

import functools
from typing import Any

from spotcheck_probe import fingerprints
from spotcheck_probe.pytorch.prints import TensorPrints, bytes_of


class SharedPrints(TensorPrints):
    """A sample has its place in the whole tensor, and the first rank that holds it counts it."""

    def __init__(self, torch: Any) -> None:
        super().__init__(torch, with_totals=False)
        self._samples_in_shard = functools.lru_cache(maxsize=4096)(self._find_samples_in_shard)

    def _of_samples(self, part: str, name: str, values: Any, count: int) -> dict[str, Any]:
        """A record keeps sums only of the gradients and of an optimizer's counts."""
        if part == "other" or len(values) <= count:
            return super()._of_samples(part, name, values, count)
        return {**fingerprints.of_bytes(part, name, bytes_of(values)), "kind": "tensor", "count": count}

    def _extras(self, tensors: list[Any], samples: Any, is_whole: bool) -> dict[str, Any]:
        shapes = [() if self.torch.nn.parameter.is_lazy(each) else tuple(each.shape) for each in tensors]
        notes = {"shapes": fingerprints.layout_of([], shapes, []), **({} if any(shapes) else {"isScalar": True})}
        if not any(hasattr(tensor, "placements") for tensor in tensors):
            return {**notes, "share": _written(self._checksum(samples, 0, None) if self._is_rank_0() else 0)}
        share = self._share_of(tensors)
        return {**notes, "isSplit": True, **({} if share is None else {"share": _written(share)})}

    def _share_of(self, tensors: list[Any]) -> int | None:
        each = fingerprints.share_of_samples(len(tensors))
        total = counted = 0
        for tensor in (tensor.detach() for tensor in tensors if tensor.numel()):
            stride = fingerprints.stride_for(tensor.numel(), each)
            if not hasattr(tensor, "placements"):
                total += self._checksum(self._joined([tensor.reshape(-1)[::stride]]), counted, None) * self._is_rank_0()
            elif not {type(placement).__name__ for placement in tensor.placements} <= {"Shard", "Replicate"}:
                return None
            elif found := self._samples_in_shard(tensor.shape, tensor.device_mesh, tensor.placements, stride):
                places, ordinals = found
                total += self._checksum(self._joined([tensor.to_local().reshape(-1)[places]]), counted, ordinals)
            counted += len(range(0, tensor.numel(), stride))
        return total

    def _find_samples_in_shard(self, shape: Any, mesh: Any, placements: Any, stride: int) -> tuple[Any, Any] | None:
        """Their places in this rank's shard, and among all the samples of the tensor."""
        from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

        coordinates = mesh.get_coordinate()
        if coordinates is None or any(at and each.is_replicate() for at, each in zip(coordinates, placements)):
            return None
        own_shape, offsets = compute_local_shape_and_global_offset(shape, mesh, placements)
        rest = self.torch.arange(0, shape.numel(), stride, device="cpu")
        places, is_here, size = self.torch.zeros_like(rest), rest >= 0, 1
        for length, own_length, offset in reversed(list(zip(shape, own_shape, offsets))):
            index, rest = rest % length - offset, rest // length
            places, is_here, size = (
                places + index * size,
                is_here & (index >= 0) & (index < own_length),
                size * own_length,
            )
        return places[is_here], is_here.nonzero().reshape(-1)

    def _checksum(self, samples: Any, first: int, ordinals: Any) -> int:
        """Each sample's bits count by its place, and the sum wraps round."""
        ordinals = self.torch.arange(len(samples), device="cpu") if ordinals is None else ordinals
        bits = samples.view(self.torch.int64)
        return int(((bits ^ (bits >> 29)) * (2 * (ordinals + first) + 1)).sum())

    def _is_rank_0(self) -> bool:
        distributed = self.torch.distributed
        return not (distributed.is_available() and distributed.is_initialized() and distributed.get_rank())


def _written(share: int) -> str:
    return f"{share % 2**64:016x}"
