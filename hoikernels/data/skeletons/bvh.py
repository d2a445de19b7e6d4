"""BVH motion capture: a hierarchy of joints, and a line of their channels for each frame."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hoikernels._native import parse_number_table
from hoikernels.data.io.files import MAX_COORDINATE, UpTo, blaming, read_bytes
from hoikernels.data.skeletons.channels import SHIFTS, TURNS, joint_places
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity
from hoikernels.data.skeletons.skeleton import MAX_JOINTS, Skeleton, joint_name

_HEAD_BYTES = 2**20
_MOTION = re.compile(rb"\bMOTION\s+Frames\s*:\s*(\d{1,15})\s+Frame\s+Time\s*:\s*\S+", re.IGNORECASE)
_CHANNELS = {f"{name[1]}position": name for name in SHIFTS}
_CHANNELS |= {f"{name[1]}rotation": name for name in TURNS}
# What rigs call the joint at the top of a thigh, after "left" or "right".
_HIPS = ("up leg", "upper leg", "leg upper", "thigh", "femur", "hip")


@dataclass
class _Joint:
    name: str
    parent: int  # -1 for the root
    offset: list[float] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> ClipSet:
    joints, motion = _parsed(read_bytes(path))
    places = _positions(joints, motion)
    return Identity(path.name).clip_set(_skeleton(joints), [places], zero_is_lost=False)


def _parsed(text: bytes) -> tuple[list[_Joint], np.ndarray]:
    """The joints, and their channels [frames, channels]."""
    if not (start := _MOTION.search(text, 0, _HEAD_BYTES)):
        raise ValueError("expected MOTION, 'Frames:' and 'Frame Time:' after the hierarchy")
    joints = _hierarchy(text[: start.start()].decode(errors="replace"))
    width = sum(len(joint.channels) for joint in joints)
    if not width:
        raise ValueError("has no channels")
    # The line ends of the head are kept, so that a message names the right line.
    rows = re.sub(rb"[^\r\n]", b"", text[: start.end()]) + text[start.end() :]
    motion = parse_number_table(rows, 1, width, MAX_FRAMES)[:, 0]
    if len(motion) != int(start[1]):
        raise ValueError(f"states {int(start[1])} frames, but has {len(motion)}")
    return joints, motion


def _positions(joints: list[_Joint], motion: np.ndarray) -> np.ndarray:
    """[frames, channels] to [frames, joints, 3].

    A joint's position channels replace its offset, unless the exporter left all of them at zero.
    """
    channels, is_set = [joint.channels for joint in joints], iter((motion != 0).any(0))
    offsets = np.array([joint.offset for joint in joints])
    for offset, names in zip(offsets, channels, strict=True):
        used = {name for name, yes in zip(names, is_set, strict=False) if yes}
        if used.intersection(SHIFTS):
            offset[[name in names for name in SHIFTS]] = 0

    def local_poses(shifts: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        return shifts + torch.from_numpy(offsets), turns

    parents = [joint.parent for joint in joints]
    return joint_places(motion, channels, parents, local_poses, degrees=True, moving_axes=True)


def _hierarchy(text: str) -> list[_Joint]:
    """A parent comes before its children. End sites are no joints."""
    joints: list[_Joint] = []
    inside: list[int | None] = []  # the joint of each open block, or None for an end site
    opening: int | None = None
    for number, line in enumerate(text.splitlines(), 1):
        for statement in filter(str.strip, re.split(r"([{}])", line)):
            key, *rest = statement.split()
            key, own = key.upper(), inside[-1] if inside else None
            with blaming(f"line {number}"):
                if key in ("ROOT", "JOINT"):
                    if (own is None) != (key == "ROOT") or (own is None and joints):
                        raise ValueError("expected one ROOT, with every JOINT inside it")
                    opening = len(joints)
                    joints.append(_Joint(" ".join(rest), -1 if own is None else own))
                    UpTo(MAX_JOINTS, "joints or more").check(len(joints))
                elif key == "{":
                    inside.append(opening)
                    opening = None
                elif key == "}" and inside:
                    inside.pop()
                elif key in ("OFFSET", "CHANNELS") and own is not None:
                    _describe(joints[own], key, rest)
                elif key not in ("END", "OFFSET") and joints:
                    raise ValueError(f"expected JOINT, OFFSET, CHANNELS or End Site, got '{key}'")
    if inside or not joints or not all(joint.offset for joint in joints):
        raise ValueError("expected a ROOT, and for each joint an OFFSET and a closing brace")
    return joints


def _describe(joint: _Joint, key: str, words: list[str]) -> None:
    if key == "OFFSET":
        with suppress(ValueError):
            joint.offset = [float(word) for word in words]
        if len(joint.offset) != 3 or not np.abs(joint.offset).max() <= MAX_COORDINATE:
            raise ValueError("OFFSET: expected three numbers with decimal points")
        return
    names = [word.lower() for word in words[1:]]
    if words[:1] != [str(len(names))] or len(set(names)) < len(names):
        raise ValueError("CHANNELS: expected their number, and then so many different ones")
    if unknown := [name for name in names if name not in _CHANNELS]:
        raise ValueError(f"CHANNELS: expected such as Xposition or Zrotation, got '{unknown[0]}'")
    joint.channels = [_CHANNELS[name] for name in names]


def _skeleton(joints: list[_Joint]) -> Skeleton:
    """Exporters put the rig's name before each joint's, as in "mixamorig:Hips"."""
    names = [joint_name(joint.name.rpartition(":")[2]) for joint in joints]
    pairs = ([f"{side} {part}" for side in ("left", "right")] for part in _HIPS)
    hips = next(([*map(names.index, pair)] for pair in pairs if set(pair) <= set(names)), None)
    bones = [(joint.parent, child) for child, joint in enumerate(joints) if child]
    return Skeleton.of(bones, hips, names if len(set(names)) == len(names) else None)
