"""BVH motion capture: a hierarchy of joints, and a line of their channels for each frame."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

import hoikernels as hk
from hoikernels._native import parse_number_table
from hoikernels.data.io.files import MAX_COORDINATE, blaming, read_bytes
from hoikernels.data.io.npz import UpTo
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity
from hoikernels.data.skeletons.skeleton import MAX_JOINTS, Skeleton, joint_name

_HEAD_BYTES = 2**20
_FRAMES_AT_ONCE = 1024  # as the poses take five times the memory of the result
_MOTION = re.compile(rb"\bMOTION\s+Frames\s*:\s*(\d{1,15})\s+Frame\s+Time\s*:\s*\S+", re.IGNORECASE)
_CHANNEL = re.compile(r"[xyz](position|rotation)")
# What rigs call the joint at the top of a thigh, after "left" or "right".
_HIPS = ("up leg", "upper leg", "leg upper", "thigh", "femur", "hip")


@dataclass
class _Joint:
    name: str
    parent: int  # -1 for the root
    offset: list[float] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> ClipSet:
    text = read_bytes(path)
    if not (start := _MOTION.search(text, 0, _HEAD_BYTES)):
        raise ValueError("expected MOTION, 'Frames:' and 'Frame Time:' after the hierarchy")
    joints = _hierarchy(text[: start.start()].decode())
    width = sum(len(joint.channels) for joint in joints)
    if not width:
        raise ValueError("has no channels")
    # The line ends of the head are kept, so that a message names the right line.
    rows = re.sub(rb"[^\r\n]", b"", text[: start.end()]) + text[start.end() :]
    motion = torch.from_numpy(parse_number_table(rows, 1, width, MAX_FRAMES)[:, 0])
    if len(motion) != int(start[1]):
        raise ValueError(f"states {int(start[1])} frames, but has {len(motion)}")
    is_set = motion.any(0).tolist()
    parts = (_positions(joints, part, is_set) for part in motion.split(_FRAMES_AT_ONCE))
    places = np.concatenate(list(parts))
    return Identity(path.name).clip_set(_skeleton(joints), [places], zero_is_lost=False)


def _positions(joints: list[_Joint], motion: torch.Tensor, is_set: list[bool]) -> np.ndarray:
    """[frames, channels] to [frames, joints, 3].

    A position channel replaces the offset, unless the exporter left it at zero in every frame.
    """
    poses = torch.eye(4, dtype=motion.dtype).repeat(len(motion), len(joints), 1, 1)
    columns = zip(motion.T, is_set, strict=True)
    for pose, joint in zip(poses.unbind(1), joints, strict=True):
        pose[:, :3, 3] = motion.new_tensor(joint.offset)
        angles = {}
        for channel, (values, replaces) in zip(joint.channels, columns, strict=False):
            if channel.endswith("rotation"):
                angles[channel[0].upper()] = values
            elif replaces:
                pose[:, "xyz".index(channel[0]), 3] = values
        if angles:
            stacked = torch.stack(list(angles.values()), 1)
            pose[:, :3, :3] = hk.so3_from_euler(stacked, "".join(angles), degrees=True)
    return hk.se3_chain(poses, [joint.parent for joint in joints])[..., :3, 3].numpy()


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
        joint.offset = [float(word) for word in words]
        if len(words) != 3 or not np.abs(joint.offset).max() <= MAX_COORDINATE:
            raise ValueError("OFFSET: expected three numbers")
        return
    joint.channels = [word.lower() for word in words[1:]]
    if words[:1] != [str(len(set(joint.channels)))] or len(set(joint.channels)) < len(words) - 1:
        raise ValueError("CHANNELS: expected their number, and then so many different ones")
    if unknown := [name for name in joint.channels if not _CHANNEL.fullmatch(name)]:
        raise ValueError(f"CHANNELS: expected such as Xposition or Zrotation, got '{unknown[0]}'")


def _skeleton(joints: list[_Joint]) -> Skeleton:
    """Exporters put the rig's name before each joint's, as in "mixamorig:Hips"."""
    names = [joint_name(joint.name.rpartition(":")[2]) for joint in joints]
    pairs = ([f"{side} {part}" for side in ("left", "right")] for part in _HIPS)
    hips = next(([*map(names.index, pair)] for pair in pairs if set(pair) <= set(names)), None)
    bones = [(joint.parent, child) for child, joint in enumerate(joints) if child]
    return Skeleton.of(bones, hips, names if len(set(names)) == len(names) else None)
