"""How much boxes overlap."""

from collections.abc import Sequence

import numpy as np

SAME_THING = 0.5  # the least IoU at which two boxes show one thing


def iou(a: np.ndarray, b: np.ndarray, extra: float = 0) -> np.ndarray:
    """Of xyxy boxes, with broadcasting. `extra` is added to every width and height."""

    def area(box: Sequence[np.ndarray]) -> np.ndarray:
        return np.maximum(box[2] - box[0] + extra, 0) * np.maximum(box[3] - box[1] + extra, 0)

    # A coordinate at a time: NumPy is several times slower along a last dimension of 2.
    one, other = ([boxes[..., side] for side in range(4)] for boxes in (a, b))
    shared = area([*map(np.maximum, one[:2], other[:2]), *map(np.minimum, one[2:], other[2:])])
    union = area(one) + area(other) - shared
    return shared / np.where(union > 0, union, 1)
