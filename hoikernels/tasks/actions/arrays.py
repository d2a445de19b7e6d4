"""Plain arrays and labels, as a recogniser takes them."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from hoikernels.data import ClipSet, Skeleton

Arrays = Collection[ArrayLike | Tensor]  # each [time, joints, 2 or 3]


def labelled_clips(
    arrays: Arrays,
    labels: Iterable[object] | None = None,
    *,
    skeleton: Skeleton | str | None = None,
    subjects: Iterable[object] | None = None,
) -> ClipSet:
    """As `ClipSet.of`, but labels that are numbers stay so, to be given back by `predict`."""
    if not isinstance(labels, Iterable) or isinstance(labels, str):
        raise ValueError(f"labels: expected one for each array, got {labels!r}")
    plain = [one.tolist() if isinstance(one, np.generic | Tensor) else one for one in labels]
    data = ClipSet.of(arrays, plain, skeleton, subjects=subjects)
    clips = [
        replace(clip, label=label) if isinstance(label, int | float) else clip  # type: ignore[arg-type]
        for clip, label in zip(data.clips, plain, strict=True)
    ]
    return replace(data, clips=clips)
