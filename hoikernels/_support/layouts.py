"""The layouts of rotations and poses. `rigid` chooses SE(3) over SO(3)."""

from torch import Tensor

from hoikernels._support.arguments import check_choice

_LAYOUTS: dict[bool, dict[str, tuple[int, ...]]] = {
    False: {"3x3": (3, 3), "q": (4,), "wxyz": (4,), "6d": (6,)},
    True: {"4x4": (4, 4), "3x4": (3, 4), "tq": (7,)},
}


def layout_shape(layout: str, rigid: bool) -> tuple[int, ...]:
    check_choice("layout", layout, list(_LAYOUTS[rigid]))
    return _LAYOUTS[rigid][layout]


def is_rigid(layout: str) -> bool:
    check_choice("layout", layout, [*_LAYOUTS[False], *_LAYOUTS[True]])
    return layout in _LAYOUTS[True]


def record_dims(tensor: Tensor, rigid: bool) -> int:
    return 1 if tensor.shape[-1:] in ([(7,)] if rigid else [(4,), (6,)]) else 2


def layout_name(poses: Tensor, rigid: bool) -> str:
    """Of poses that have one. Quaternions are taken as xyzw."""
    record = poses.shape[-record_dims(poses, rigid) :]
    return next(name for name, shape in _LAYOUTS[rigid].items() if shape == record)
