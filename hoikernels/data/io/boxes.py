"""What counts as a box, in photos and in video."""

from collections.abc import Callable

import numpy as np

from hoikernels.data.io.files import MAX_COORDINATE


def check_boxes(boxes: np.ndarray, place: Callable[..., str]) -> None:
    """Raises ValueError unless all of [..., 4] are boxes. `place` names one, from its indices."""
    for is_good, expected in (
        (
            np.abs(boxes) <= np.full(1, MAX_COORDINATE),  # in float64, as float16 cannot hold it
            f"of four finite numbers of at most {MAX_COORDINATE:g} in size",
        ),
        (boxes[..., :2] <= boxes[..., 2:], "as x1, y1, x2, y2 with x1 <= x2 and y1 <= y2"),
    ):
        if not is_good.all():
            *at, _ = np.argwhere(~is_good)[0].tolist()
            got = boxes[tuple(at)].tolist()
            raise ValueError(f"{place(*at)}: expected a box {expected}, got {got}")
