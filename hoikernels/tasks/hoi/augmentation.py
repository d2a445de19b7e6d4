"""Random augmentations of a batch of training scenes, which leave its interactions true."""

from dataclasses import replace

import torch

from hoikernels.tasks.hoi.batches import SceneBatch

_CROWD = 4  # the mean number of distractors in a scene that gets any


def mirrored_and_jittered(batch: SceneBatch, jitter: float) -> SceneBatch:
    """Mirrors half the scenes, and moves each side of a box by about `jitter` times its size."""
    boxes = batch.boxes
    low, high = boxes.chunk(2, 1)
    boxes = boxes + (high - low).repeat(1, 2) * jitter * torch.randn_like(boxes)
    flip = torch.rand_like(batch.counts, dtype=torch.float32) < 0.5
    flip = flip.repeat_interleave(batch.counts, output_size=len(boxes))
    mirrored = boxes[:, [2, 1, 0, 3]] * boxes.new_tensor([-1, 1, -1, 1])
    return replace(batch, boxes=torch.where(flip[:, None], mirrored, boxes))


def with_distractors(batch: SceneBatch, share: float, kinds: int) -> SceneBatch:
    """Gives a share of the scenes some people and things from the others, which take no part.

    A box keeps its place in the frame that reaches from the origin to its scene's last box.
    Half get any of the `kinds` of category, or those that seldom interact would never be met.
    """
    counts, boxes = batch.counts, batch.boxes
    scene = torch.repeat_interleave(counts)
    crowds = torch.empty_like(counts).geometric_(1 / _CROWD)
    hosts = torch.repeat_interleave(crowds * (torch.rand(len(counts)) < share))
    donors = torch.randint_like(hosts, len(boxes))
    hosts, donors = (part[scene[donors] != hosts] for part in (hosts, donors))
    frames = torch.segment_reduce(boxes[:, 2:].abs(), "max", lengths=counts).clamp(min=1e-6)
    moved = boxes[donors] * (frames[hosts] / frames[scene[donors]]).repeat(1, 2)

    added = hosts.bincount(minlength=len(counts))
    order = torch.cat([scene, hosts]).argsort(stable=True)
    interactions = batch.interactions.clone()
    interactions[:, :2] += (added.cumsum(0) - added)[scene[interactions[:, :1]]]
    is_renamed = torch.rand_like(moved[:, 0]) < 0.5
    named = torch.where(is_renamed, torch.randint_like(donors, kinds), batch.categories[donors])
    categories = torch.cat([batch.categories, named])
    return SceneBatch(
        counts + added, torch.cat([boxes, moved])[order], categories[order], interactions
    )
