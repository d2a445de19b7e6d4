"""MSR Action3D: `aAA_sSS_eEE_skeleton3D.txt`, with 20 lines of `x y z confidence` a frame."""

import re
from pathlib import Path

from hoikernels.data.io.files import blaming, read_bytes, read_text
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity, subject_name
from hoikernels.data.skeletons.joint_tables import parse_joint_table
from hoikernels.data.skeletons.skeleton import MSR

USUAL_CLIPS = "files_used_in_cvpr12_paper.txt"

_CLIP_NAME = r"a(\d+)_s(\d+)_e\d+"
# Every split trains on subjects 2, 3 and 5, and on one of these pairs.
_PAIRS = [(1, 10), (4, 10), (6, 7), (6, 8), (6, 9), (6, 10), (7, 8), (7, 9), (8, 10), (9, 10)]


def identify(path: Path) -> Identity:
    match = re.fullmatch(rf"({_CLIP_NAME})_skeleton3d\.txt", path.name.lower())
    if not match:
        return Identity(path.name)
    trains = {str(k): int(match[3]) in (2, 3, 5, *pair) for k, pair in enumerate(_PAIRS, 1)}
    return Identity(match[1], f"a{int(match[2]):02}", subject_name(match[3]), trains)


def read_msr(path: Path) -> ClipSet:
    joints = parse_joint_table(read_bytes(path), MSR.joints, MAX_FRAMES)
    return identify(path).clip_set(MSR, [joints])


def is_in_pixels(path: Path) -> bool:
    """The data set has each clip a second time, in screen coordinates."""
    return bool(re.fullmatch(rf"{_CLIP_NAME}_skeleton\.txt", path.name.lower()))


def usual_clips(path: Path) -> set[str]:
    """The clips that the data set's list names."""
    with blaming(path):
        return {match[0] for match in re.finditer(_CLIP_NAME, read_text(path).lower())}
