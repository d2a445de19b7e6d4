"""Average precision of detections that compete for the same truths."""

from collections.abc import Callable

import numpy as np
import torch

from hoikernels.metrics.ranking import area_under, interpolated

_PAIRS_AT_ONCE = 2**18
# HICO-DET's script has MATLAB's 0:0.1:1, whose fourth is just above 0.3. These are the same bits;
# NumPy's linspace differs at 0.6 and 0.7.
_RECALLS = torch.linspace(0, 1, 11, dtype=torch.float64, device="cpu").numpy()


def best_matches(
    keys: np.ndarray,
    truth_keys: np.ndarray,
    overlap: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the first truth with its key that it overlaps most, and that overlap.

    Both are -1 where no truth has the key. `overlap` takes indices of detections and of truths.
    """
    order = truth_keys.argsort(kind="stable")
    first, last = (np.searchsorted(truth_keys[order], keys, side) for side in ("left", "right"))
    match, best = np.full(len(keys), -1), np.full(len(keys), -1.0)
    for start in range(0, len(keys), _PAIRS_AT_ONCE):
        mine, turn = np.arange(start, min(start + _PAIRS_AT_ONCE, len(keys))), 0
        while len(mine := mine[first[mine] + turn < last[mine]]):
            theirs = order[first[mine] + turn]
            values = overlap(mine, theirs)
            better = values > best[mine]
            match[mine[better]], best[mine[better]] = theirs[better], values[better]
            turn += 1
    return match, best


def class_precisions(
    classes: np.ndarray,
    scores: np.ndarray,
    match: np.ndarray,
    positives: np.ndarray,
    eleven_points: bool = False,
) -> np.ndarray:
    """Each class's AP, or NaN if it has no positives. A class of -1 is not scored.

    In order of score, and of position among equal scores, a detection is a hit if it has a match
    that no earlier one took.
    """
    by_class = classes.astype(np.min_scalar_type(-len(positives) - 1)).argsort(kind="stable")
    ends = np.searchsorted(classes[by_class], np.arange(len(positives) + 1))
    precisions = np.full(len(positives), np.nan)
    for index in positives.nonzero()[0]:
        members = by_class[ends[index] : ends[index + 1]]
        claims = match[members[(-scores[members]).argsort(kind="stable")]]
        truths, ranks = np.unique(claims, return_index=True)
        taken = np.sort(ranks[truths >= 0]) + 1
        hits = np.arange(1, len(taken) + 1)
        if eleven_points:
            reached = np.searchsorted(hits / positives[index], _RECALLS)
            precisions[index] = np.append(interpolated(hits, taken), 0)[reached].mean()
        else:
            precisions[index] = area_under(hits, taken, positives[index])
    return precisions
