"""Arrays of keypoints [time, joints, values]: which of the values are which, and which to trust."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from hoikernels._support.arguments import check_choice

COORDINATES = ("xy", "xyc", "xyz", "xyzc")  # c is a confidence

_MOST_CONFIDENT = 2  # COCO's mark of a visible joint; the peak of a heat map may pass 1 too
_PIXELS = 20  # x or y beyond this is neither metres nor a share of the image


def as_array(values: ArrayLike | Tensor) -> np.ndarray:
    return values.float().numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def checked_keypoints(arrays: Iterable[ArrayLike | Tensor]) -> list[np.ndarray]:
    """One or more arrays of numbers [time, joints, 2 to 4], which differ only in time."""
    clips = [as_array(array) for array in arrays]
    if not clips:
        raise ValueError("expected one or more clips, got none")
    for number, clip in enumerate(clips):
        if clip.ndim != 3 or not 2 <= clip.shape[2] <= 4 or clip.dtype.kind not in "fiu":
            raise ValueError(
                f"clip {number}: expected a list of clips, each numbers of shape [time, joints, "
                f"2 or 3], got {clip.dtype} of shape {list(clip.shape)}"
            )
        if clip.shape[1:] != clips[0].shape[1:]:
            raise ValueError(
                f"clip {number}: has shape {list(clip.shape)}, which does not go with the first "
                f"clip's {list(clips[0].shape)}"
            )
    return clips


def likely_coordinates(clips: Sequence[np.ndarray]) -> str | None:
    """One of `COORDINATES`, or None if a third value could be a depth as well as a confidence."""
    if (values := clips[0].shape[2]) != 3:
        return "xy" if values == 2 else "xyzc"
    lowest = np.min([np.fmin.reduce(clip, (0, 1), initial=0) for clip in clips], 0)
    highest = np.max([np.fmax.reduce(clip, (0, 1), initial=0) for clip in clips], 0)
    if lowest[2] < 0 or not 0 < highest[2] <= _MOST_CONFIDENT:
        return "xyz"
    return "xyc" if highest[:2].max() > _PIXELS else None


def positions(values: np.ndarray, coordinates: str, min_confidence: float) -> np.ndarray:
    """[time, joints, 2 or 3], with NaN for joints of too little confidence, or of none."""
    check_choice("coordinates", coordinates, list(COORDINATES))
    if values.shape[2] != len(coordinates):
        raise ValueError(
            f"coordinates: '{coordinates}' is {len(coordinates)} values for each joint, "
            f"but there are {values.shape[2]}"
        )
    if not coordinates.endswith("c"):
        return values
    places, confidences = values[..., :-1], values[..., -1:]
    if not (confidences > 0).any():  # MediaPipe leaves a hand's visibility at 0
        return places
    return np.where((confidences < min_confidence) | (confidences <= 0), np.nan, places)
