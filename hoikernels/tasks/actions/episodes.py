"""How training clips are drawn."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from hoikernels.data import Clip
from hoikernels.nn.manifold.clips import shuffled_by_class

_EPISODE = 32  # clips that are compared with each other
_RUN = 4  # clips of one class that are drawn together


def neighbour_groups(clips: Sequence[Clip]) -> Tensor:
    """A number for each clip's subject, since a subject's other takes are too easy to match.

    A clip is a group of its own if it has no subject, or if no other subject shows its class.
    """
    subjects = defaultdict(set)
    for clip in clips:
        subjects[clip.label].add(clip.subject)
    numbers: dict[Hashable, int] = {}
    keys = [
        clip.subject if clip.subject is not None and len(subjects[clip.label]) > 1 else index
        for index, clip in enumerate(clips)
    ]
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def draw_epoch(classes: Tensor, batch_size: int, processes: int = 1) -> list[Sequence[Tensor]]:
    """Batches of episodes, each a tensor of clips. However many classes, a clip meets its own."""
    count = len(classes)
    places = torch.randperm(-(-count // _RUN)).repeat_interleave(_RUN)[:count]
    order = shuffled_by_class(classes)[places.argsort(stable=True).to(classes.device)]
    batches = order.tensor_split(-(-count // batch_size))
    return [batch.tensor_split(_episodes(len(batch), processes)) for batch in batches]


def _episodes(clips: int, processes: int) -> int:
    """At least one for each process, unless that would leave too few classes in each."""
    return max(-(-clips // _EPISODE), min(processes, clips // (2 * _RUN)))
