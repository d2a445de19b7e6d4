"""Turns clips from a file's axes to the library's, in which y is up."""

from torch import Tensor

# For each axis that may point up, a rotation: the old axis that each new one takes, and its sign.
_TURNS = {
    "y": ([0, 1, 2], [1, 1, 1]),
    "-y": ([0, 1, 2], [1, -1, -1]),
    "z": ([0, 2, 1], [1, 1, -1]),
    "-z": ([0, 2, 1], [1, -1, 1]),
    "x": ([1, 0, 2], [-1, 1, 1]),
    "-x": ([1, 0, 2], [1, -1, 1]),
}
UP_AXES = tuple(_TURNS)


def up_axis(text: str) -> str:
    """One of `UP_AXES`, for spellings such as "+Z"."""
    if (axis := text.strip().lower().removeprefix("+")) not in _TURNS:
        raise ValueError(f"up: expected one of {', '.join(UP_AXES)}, got '{text}'")
    return axis


def upright(joints: Tensor, up: str, reflect: bool = False) -> Tensor:
    """[..., 3] turned so that the axis `up` becomes y. `reflect` then reverses z."""
    order, (x, y, z) = _TURNS[up]
    return joints[..., order] * joints.new_tensor([x, y, -z if reflect else z])
