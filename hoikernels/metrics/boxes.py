"""How much boxes overlap."""

import numpy as np

SAME_THING = 0.5  # the least IoU at which two boxes show one thing


def iou(a: np.ndarray, b: np.ndarray, extra: float = 0) -> np.ndarray:
    """Of xyxy boxes, with broadcasting. `extra` is added to every width and height."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        sides = (high - low + extra).clip(0)
        return sides[..., 0] * sides[..., 1]

    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / np.where(union > 0, union, 1)
