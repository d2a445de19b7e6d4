"""The features of many clips and their costs, a block at a time, so that they fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from hoikernels.nn import BonePairCurves

# Made at once: on the CPU they should stay in the cache, and a GPU wants few launches.
_POSES, _GPU_POSES = 2**17, 2**20
_KEPT_BYTES = 512 * 2**20  # features up to this size are made once; larger ones, when needed
_BLOCK_BYTES = 128 * 2**20  # of features, and of costs
_ALL = slice(None)


class Share(NamedTuple):
    """One worker's part of the training clips, and how its results meet the other workers'."""

    rows: slice
    joined: Callable[[list[Tensor]], Tensor]  # its blocks of rows to all the rows, in order
    summed: Callable[[Tensor], Tensor]


WHOLE = Share(_ALL, torch.cat, lambda sums: sums)


def clips_at_once(curves: BonePairCurves) -> int:
    poses = _POSES if curves.mean_directions.is_cpu else _GPU_POSES
    return max(1, poses // (curves.frames * curves.pairs))


def nearest_by_class(costs: Tensor, classes: Tensor, count: int) -> Tensor:
    """[clips, count]: of costs [clips, gallery], the least to each of the gallery's `classes`."""
    least = costs.new_full((len(costs), count), torch.inf)
    return least.scatter_reduce_(1, classes.expand_as(costs), costs, "amin")


class ClipFeatures:
    """What `make` gives for slices of `count` clips: tensors with a row for each clip."""

    def __init__(self, make: Callable[[slice], Sequence[Tensor]], count: int, step: int) -> None:
        """`step` clips are made at once."""
        self.make, self.count, self.step = make, count, step
        self.first_step = make(slice(0, min(step, count)))
        self.bytes_each = sum(tensor[0].nbytes for tensor in self.first_step)
        self.kept: Sequence[Tensor] | None = None
        if count <= step:
            self.kept = self.first_step
        elif count * self.bytes_each <= _KEPT_BYTES:
            self.kept = self._made(0, count)

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> "ClipFeatures":
        """Features that are at hand."""
        return cls(lambda rows: [one[rows] for one in tensors], len(tensors[0]), len(tensors[0]))

    def copy_to(self, tensors: Sequence[Tensor]) -> None:
        """Fills them with as many of the features."""
        for rows, block in self.blocks():
            for whole, part in zip(tensors, block, strict=False):
                whole[rows] = part

    def blocks(
        self, most: int | None = None, within: slice = _ALL
    ) -> Iterator[tuple[slice, list[Tensor]]]:
        size = max(1, min(_BLOCK_BYTES // self.bytes_each, most or self.count))
        start, stop, _ = within.indices(self.count)
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            yield rows, [t[rows] for t in self.kept] if self.kept else self._made(first, rows.stop)

    def against(
        self,
        gallery: "ClipFeatures",
        compare: Callable[[list[Tensor], list[Tensor]], Tensor],
        progress: bool = False,
        share: Share = WHOLE,
    ) -> Iterator[tuple[slice, list[Tensor], Tensor]]:
        """Blocks of these clips, each with its features and its costs [block, gallery]."""
        within, hidden = share.rows, None if progress else True
        with tqdm(
            desc="comparing", total=len(range(self.count)[within]), leave=False, disable=hidden
        ) as bar:
            for rows, block in self.blocks(max(1, _BLOCK_BYTES // (4 * gallery.count)), within):
                costs = [compare(block, others) for _, others in gallery.blocks()]
                yield rows, block, torch.cat(costs, 1)
                bar.update(rows.stop - rows.start)

    def _made(self, first: int, stop: int) -> list[Tensor]:
        made = [tensor.new_empty(stop - first, *tensor.shape[1:]) for tensor in self.first_step]
        for start in range(first, stop, self.step):
            rows = slice(start, min(start + self.step, stop))
            parts = self.first_step if rows == slice(0, self.step) else self.make(rows)
            for whole, part in zip(made, parts, strict=True):
                whole[start - first : start - first + len(part)] = part
        return made
