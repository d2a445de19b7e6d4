"""Random augmentations of a batch of training scenes, which leave its interactions true."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from hoikernels.nn.gpnn.geometry import mirrored
from hoikernels.tasks.hoi.batches import SceneBatch

_MEAN_DISTRACTORS = 4  # in a scene that gets any
_MEAN_BYSTANDERS, _MOST_BYSTANDERS = 8, 30  # likewise
_SMALLEST = 0.03  # a bystander's side, as a share of the frame's


def mirrored_and_jittered(batch: SceneBatch, jitter: float) -> SceneBatch:
    """Mirrors half the scenes, and moves each side of a box by about `jitter` times its size."""
    boxes = batch.boxes
    low, high = boxes.chunk(2, 1)
    boxes = boxes + (high - low).repeat(1, 2) * jitter * torch.randn_like(boxes)
    flip = torch.rand_like(batch.counts, dtype=torch.float32) < 0.5
    flip = flip.repeat_interleave(batch.counts, output_size=len(boxes))
    return replace(batch, boxes=torch.where(flip[:, None], mirrored(boxes), boxes))


def with_distractors(batch: SceneBatch, share: float, kinds: int) -> SceneBatch:
    """Gives a share of the scenes some people and things from the others, which take no part.

    A box keeps its place in the frame. Half get any of the `kinds` of category, or those that
    seldom interact would never be met.
    """
    scene, frames = torch.repeat_interleave(batch.counts), _frames(batch)
    hosts = torch.repeat_interleave(_crowds(batch, share, _MEAN_DISTRACTORS))
    donors = torch.randint_like(hosts, len(scene))
    hosts, donors = (part[scene[donors] != hosts] for part in (hosts, donors))
    moved = batch.boxes[donors] * (frames[hosts] / frames[scene[donors]])
    return _with_added(batch, hosts, donors, moved, _renamed(batch, donors, 0.5, kinds))


def with_bystanders(batch: SceneBatch, share: float, kinds: int) -> SceneBatch:
    """Gives a share of the scenes up to 30 boxes of any size and place, which take no part.

    Each borrows its features from a box of the batch. Three in four get any of the `kinds` of
    category, and the rest keep that box's, so that many are people.
    """
    crowds = _crowds(batch, share, _MEAN_BYSTANDERS).clamp(max=_MOST_BYSTANDERS)
    hosts = torch.repeat_interleave(crowds)
    donors = torch.randint_like(hosts, len(batch.boxes))
    scales = torch.rand(len(hosts), 1) * math.log(_SMALLEST)
    sizes = (scales + 0.35 * torch.randn(len(hosts), 2)).exp().clamp(max=1)
    corners = torch.rand_like(sizes) * (1 - sizes)
    boxes = torch.cat([corners, corners + sizes], 1) * _frames(batch)[hosts]
    return _with_added(batch, hosts, donors, boxes, _renamed(batch, donors, 0.75, kinds))


def _frames(batch: SceneBatch) -> Tensor:
    """[scenes, 4]: images have no sizes, so a frame reaches from the origin to its last box."""
    far = torch.segment_reduce(batch.boxes[:, 2:].abs(), "max", lengths=batch.counts)
    return far.clamp(min=1e-6).repeat(1, 2)


def _crowds(batch: SceneBatch, share: float, mean: float) -> Tensor:
    sizes = torch.empty_like(batch.counts).geometric_(1 / mean)
    return sizes * (torch.rand(len(sizes)) < share)


def _renamed(batch: SceneBatch, donors: Tensor, share: float, kinds: int) -> Tensor:
    is_renamed = torch.rand(len(donors)) < share
    return torch.where(is_renamed, torch.randint_like(donors, kinds), batch.categories[donors])


def _with_added(
    batch: SceneBatch, hosts: Tensor, donors: Tensor, boxes: Tensor, categories: Tensor
) -> SceneBatch:
    """Puts each new box after those of its host scene."""
    order = torch.cat([torch.repeat_interleave(batch.counts), hosts]).argsort(stable=True)
    moved, true = order.argsort(), torch.ones_like(hosts, dtype=torch.bool)
    return SceneBatch(
        batch.counts + hosts.bincount(minlength=len(batch.counts)),
        torch.cat([batch.boxes, boxes])[order],
        torch.cat([batch.categories, categories])[order],
        torch.cat([moved[batch.interactions[:, :2]], batch.interactions[:, 2:]], 1),
        torch.cat([moved[batch.objectless[:, :1]], batch.objectless[:, 1:]], 1),
        torch.cat([batch.is_unannotated, ~true])[order],
        torch.cat([batch.is_added, true])[order],
        torch.cat([batch.source, batch.source[donors]])[order],
        batch.features,
    )
