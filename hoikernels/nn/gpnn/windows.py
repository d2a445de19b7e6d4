"""From box tracks to features of short windows of frames, which look back and never ahead."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hoikernels.nn.gpnn.tracks import eased_move

HISTORY = 4  # the earlier windows that a window's features depend on
PERSON_FEATURES, OBJECT_FEATURES = 22, 33


def window_boxes(boxes: Tensor, stride: int) -> Tensor:
    """The mean of every `stride` frames of boxes [frames, nodes, 4], in which NaN is missing."""
    whole = pad(boxes, (0, 0, 0, 0, 0, -len(boxes) % stride), value=torch.nan)
    return whole.unflatten(0, (-1, stride)).nanmean(1)


def window_features(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The place, size and movement of each box, and how each object and the person approach.

    Args:
        boxes: [windows, videos, 1 + objects, 4], the person first, in a frame of size 1.

    Returns:
        [windows, videos, PERSON_FEATURES] and [windows, videos, objects, OBJECT_FEATURES].
        Whatever depends on a missing box is NaN.
    """
    starts, ends = boxes.split(2, -1)
    centres, sizes, moves = (starts + ends) / 2, ends - starts, _change(boxes, 1)
    changes = [_change(boxes, HISTORY), _change(centres, 1), *_changes(sizes)]
    own = torch.cat([centres, sizes, moves, moves.abs(), *changes], -1)

    apart = centres[:, :, 1:] - centres[:, :, :1]
    distance = apart.norm(dim=-1, keepdim=True)
    overlap = ends[:, :, 1:].minimum(ends[:, :, :1]) - starts[:, :, 1:].maximum(starts[:, :, :1])
    # A reach shows as a move of the side of the person's box that faces the object.
    sides = moves[:, :, :1, ::2]
    towards = torch.where(apart[..., :1] > 0, sides, -sides.flip(-1))
    pairs = [apart, apart.abs(), distance, overlap, *_changes(distance), towards]
    return own[:, :, 0], torch.cat([own[:, :, 1:], *pairs], -1)


def _change(values: Tensor, windows: int) -> Tensor:
    earlier = pad(values, (0, 0, 0, 0, 0, 0, windows, 0), value=torch.nan)[: len(values)]
    return eased_move(values - earlier)


def _changes(values: Tensor) -> tuple[Tensor, Tensor]:
    return _change(values, 1), _change(values, HISTORY)
