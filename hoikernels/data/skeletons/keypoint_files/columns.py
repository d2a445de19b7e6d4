"""Finds the joints among the names of a table's columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from hoikernels.data.io.tables import MAX_NAME
from hoikernels.data.skeletons.skeleton import joint_name

CONFIDENCES = (
    *("confidence", "confidences", "conf", "c", "score", "scores", "s"),
    *("visibility", "visible", "vis", "v", "likelihood", "probability", "prob", "p"),
)
_AXES = {"x": "x", "y": "y", "z": "z", **dict.fromkeys(CONFIDENCES, "c")}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_UNIT = re.compile(r"[(\[][^\d]*[)\]]\s*$")

Words = tuple[str, ...]


class JointColumns(NamedTuple):
    places: list[list[int]]  # [joints, values]
    coordinates: str
    names: tuple[str, ...] | None


@lru_cache(16)  # the files of a folder share their header
def joint_columns(header: tuple[str, ...]) -> JointColumns | None:
    """Of names such as "nose_x", "leftEyeY", "x1" or "kp_0_score". None if there are none."""
    found: dict[Words, dict[str, int]] = defaultdict(dict)
    for place, name in enumerate(header):
        if parts := _joint_and_axis(_words(name)):
            joint, axis = parts
            if found[joint].setdefault(axis, place) != place:
                raise ValueError(
                    f"the columns '{header[found[joint][axis]]}' and '{name}' give the same value "
                    "of one joint; keep one"
                )
    joints = {j: axes for j, axes in found.items() if set(axes) != {"c"} and not _is_box(j)}
    if {"width", "height"} <= {name.lower() for name in header}:  # YOLO's box, by its centre
        joints = {j: axes for j, axes in joints.items() if j not in (("center",), ("centre",))}
    if len(joints) > 1:
        joints.pop((), None)
    numbered = [joint for joint in joints if "".join(joint).isdecimal()]
    if len(numbered) <= 2 < len(joints) - len(numbered):  # the corners of a box: x1, y1, x2, y2
        joints = {joint: axes for joint, axes in joints.items() if joint not in numbered}
    coordinates = "".join(a for a in "xyzc" if any(a in axes for axes in joints.values()))
    if not coordinates.startswith("xy"):
        return None
    for axes in joints.values():
        if lacking := [axis for axis in coordinates if axis not in axes]:
            what = "confidence" if lacking[0] == "c" else lacking[0]
            raise ValueError(f"the column '{header[min(axes.values())]}' has no {what} beside it")
    order, names = joint_order(list(joints))
    places = [[axes[axis] for axis in coordinates] for axes in joints.values()]
    return JointColumns([places[joint] for joint in order], coordinates, names)


def listed_joints(cells: Sequence[str]) -> tuple[list[int], tuple[str, ...] | None]:
    """For the cells of a column that names joints: each cell's joint, and the joints' names."""
    spelled = {cell: _words(cell) for cell in dict.fromkeys(cells)}
    distinct = list(dict.fromkeys(spelled.values()))
    order, names = joint_order(distinct)
    numbers = {distinct[joint]: number for number, joint in enumerate(order)}
    return [numbers[spelled[cell]] for cell in cells], names


def joint_order(joints: list[Words]) -> tuple[list[int], tuple[str, ...] | None]:
    """Numbered joints go by their numbers and have no names. Named ones stay as they come."""
    order = list(range(len(joints)))
    while len(joints) > 1 and all(len(j) > 1 and j[0] == joints[0][0] for j in joints):
        if joints[0][0] in ("left", "right"):
            break
        joints = [joint[1:] for joint in joints]
    if all(len(joint) == 1 and joint[0].isdecimal() for joint in joints):
        return sorted(order, key=lambda joint: int(joints[joint][0])), None
    return order, tuple(joint_name(" ".join(joint)) for joint in joints)


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they are such as "f0", "f1", ..., which tells only their order."""
    return (
        len({re.sub(r"\d+$", "#", name[-MAX_NAME:]) for name in names}) == 1
        and names[0][-1:].isdecimal()
    )


def _words(name: str) -> Words:
    return tuple(word.lower() for word in _WORD.findall(_UNIT.sub("", name[:MAX_NAME])))


def _joint_and_axis(words: Words) -> tuple[Words, str] | None:
    """The axis is the last word, or the first, or the one before a number at the end."""
    places = [len(words) - 1, 0] if words else []
    if len(words) > 2 and words[-1].isdecimal():
        places.append(len(words) - 2)
    for place in places:
        if words[place] in _AXES:
            return words[:place] + words[place + 1 :], _AXES[words[place]]
    return None


def _is_box(joint: Words) -> bool:
    return bool({"box", "bbox", "bb"} & set(joint)) or joint in (("min",), ("max",))
