"""Acclaim skeleton files (ASF), and the joint positions that a motion's angles give."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.io.files import MAX_COORDINATE, blaming
from hoikernels.data.skeletons.channels import SHIFTS, TURNS, joint_places
from hoikernels.data.skeletons.skeleton import MAX_JOINTS, Skeleton
from hoikernels.ops.lie.so3 import so3_act, so3_compose, so3_from_euler, so3_inverse

_INCH = 0.0254
_NO_TURN = torch.tensor([0, 0, 0, 1], dtype=torch.float64, device="cpu")

# The joint at the far end of each bone.
_LIMB_ENDS = {
    "hipjoint": "hip",
    "femur": "knee",
    "tibia": "ankle",
    "foot": "foot",
    "toes": "toes",
    "clavicle": "shoulder",
    "humerus": "elbow",
    "radius": "wrist",
    "wrist": "hand",
    "hand": "knuckles",
    "fingers": "hand tip",
    "thumb": "thumb",
}
_ENDS = {
    "root": "hip centre",
    "lowerback": "spine",
    "upperback": "upper spine",
    "thorax": "shoulder centre",
    "lowerneck": "neck",
    "upperneck": "upper neck",
    **{f"l{bone}": f"left {end}" for bone, end in _LIMB_ENDS.items()},
    **{f"r{bone}": f"right {end}" for bone, end in _LIMB_ENDS.items()},
}


@dataclass(frozen=True)
class Bone:
    name: str
    offset: np.ndarray  # from its start to its end at rest, in the file's unit
    axes: Tensor  # the frame that it turns in, as a quaternion
    channels: tuple[str, ...]


@dataclass(frozen=True)
class Rig:
    skeleton: Skeleton  # joint k is the end of bone k
    bones: list[Bone]  # the root first
    metres: float  # in one unit of length
    angle_unit: str

    def joints(self, motion: np.ndarray, angle_unit: str) -> np.ndarray:
        """[frames, the channels of all bones] -> [frames, joints, 3], in metres."""
        channels = [bone.channels for bone in self.bones]
        above = {child: parent for parent, child in self.skeleton.bones}
        parents = [above.get(joint, -1) for joint in range(len(self.bones))]
        degrees = angle_unit == "deg"
        places = joint_places(
            motion, channels, parents, self._ends, degrees=degrees, moving_axes=False
        )
        return np.multiply(places, self.metres, out=places)

    def _ends(self, shifts: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        """A bone turns about axes of its own, and its joint is at its end."""
        axes = torch.stack([bone.axes for bone in self.bones])
        turns = so3_compose(axes, turns, layout="q")
        turns = so3_compose(turns, so3_inverse(axes, layout="q"), layout="q")
        offsets = torch.from_numpy(np.stack([bone.offset for bone in self.bones]))
        return shifts + so3_act(turns, offsets, layout="q"), turns


class _Block:
    """The lines of a section or of a bone, by their first word."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.entries: dict[str, tuple[int, list[str]]] = {}

    def words(self, key: str, default: str | None = None) -> list[str]:
        if key in self.entries:
            return self.entries[key][1]
        if default is None:
            raise ValueError(f"line {self.line}: the block that starts here has no '{key}'")
        return default.split()

    def numbers(
        self, key: str, count: int, default: str | None = None, spare: int = 0
    ) -> np.ndarray:
        words = self.words(key, default)
        with suppress(ValueError):
            values = np.array(words[:count], float)
            if len(words) == count + spare and (np.abs(values) <= MAX_COORDINATE).all():
                return values
        raise self.fault(key, f"{count} number(s) with decimal points")

    def channels(self, key: str, allowed: tuple[str, ...], default: str | None) -> tuple[str, ...]:
        words = self.words(key, default)
        if len(set(words) & set(allowed)) != len(words):
            raise self.fault(key, f"some of {', '.join(allowed)}, once each")
        return tuple(words)

    def fault(self, key: str, expected: str) -> ValueError:
        return ValueError(f"line {self.entries[key][0]}: {key}: expected {expected}")


def parse_asf(text: bytes) -> Rig:
    sections, bone_blocks, hierarchy = _blocks(text)
    units, root = sections.get(":units", _Block(1)), sections[":root"]
    (scale,) = units.numbers("length", 1, "1")
    if scale < 1 / MAX_COORDINATE:
        raise units.fault("length", "a positive number")
    angle_unit = "".join(units.words("angle", "deg"))[:3]
    if angle_unit not in ("deg", "rad"):
        raise units.fault("angle", "deg or rad")
    if root.numbers("orientation", 3, "0 0 0").any():
        raise root.fault("orientation", "0 0 0")
    bones = [Bone("root", np.zeros(3), _NO_TURN, root.channels("order", SHIFTS + TURNS, None))]
    for block in bone_blocks:
        bones.append(_bone(block, angle_unit == "deg"))
        if bones[-1].name in (bone.name for bone in bones[:-1]):
            raise block.fault("name", "one that no other bone has")
    skeleton = _skeleton([bone.name for bone in bones], hierarchy, sections[":hierarchy"].line)
    return Rig(skeleton, bones, _INCH / scale, angle_unit)


def _blocks(text: bytes) -> tuple[dict[str, _Block], list[_Block], list[tuple[int, list[str]]]]:
    """The sections by title, a block for each bone, and the lines of the hierarchy."""
    sections, hierarchy = {}, []
    bones: list[_Block] = []
    title, block, number = "", _Block(1), 1
    for number, line in enumerate(text.splitlines(), 1):
        # Latin-1 takes any byte, and only comments hold more than ASCII.
        words = line.lower().decode("latin-1").partition("#")[0].replace(",", " ").split()
        if not words:
            continue
        if words[0].startswith(":"):
            title = words[0]
            block = sections[title] = _Block(number)
        elif title == ":bonedata" and words == ["begin"]:
            if len(bones) + 1 == MAX_JOINTS:
                raise ValueError(f"line {number}: has more than the limit of {MAX_JOINTS} joints")
            bones.append(block := _Block(number))
        elif title == ":hierarchy" and words not in (["begin"], ["end"]):
            hierarchy.append((number, words))
        else:
            block.entries[words[0]] = (number, words[1:])
    for title in (":root", ":bonedata", ":hierarchy"):
        if title not in sections:
            raise ValueError(f"line {number}: ends with no {title} section; is the file cut short?")
    if "end" not in sections[":hierarchy"].entries:
        raise ValueError(f"line {number}: the hierarchy has no 'end'; is the file cut short?")
    return sections, bones, hierarchy


def _bone(block: _Block, degrees: bool) -> Bone:
    order = "".join(block.words("axis")[3:])
    if sorted(order) != ["x", "y", "z"]:
        raise block.fault("axis", "three angles and their order, such as 0 0 20 XYZ")
    angles = block.numbers("axis", 3, spare=1)[["xyz".index(axis) for axis in order]]
    axes = so3_from_euler(torch.from_numpy(angles), order, "q", degrees)
    offset = block.numbers("direction", 3) * block.numbers("length", 1)
    return Bone(" ".join(block.words("name")), offset, axes, block.channels("dof", TURNS, ""))


def _skeleton(names: list[str], hierarchy: list[tuple[int, list[str]]], start: int) -> Skeleton:
    children = defaultdict(list)
    unplaced = set(names[1:])
    for line, (parent, *others) in hierarchy:
        for child in others:
            if parent not in names or child not in unplaced:
                raise ValueError(f"line {line}: '{parent} {child}' has an unknown or repeated bone")
            unplaced.remove(child)
            children[names.index(parent)].append(names.index(child))
    pairs = [(0, child) for child in children[0]]
    for _, joint in pairs:
        pairs += [(joint, child) for child in children[joint]]
    with blaming(f"line {start}"):
        if len(pairs) != len(names) - 1:
            raise ValueError("the hierarchy does not join every bone to the root")
        if not {"lhipjoint", "rhipjoint"} <= set(names):
            raise ValueError("expected the bones lhipjoint and rhipjoint, which end at the hips")
        hips = names.index("lhipjoint"), names.index("rhipjoint")
        return Skeleton.of(pairs, hips, [_ENDS.get(name, name) for name in names])
