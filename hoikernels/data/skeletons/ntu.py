"""NTU RGB+D: `SsssCcccPpppRrrrAaaa.skeleton` (setup, camera, performer, repeat, action)."""

import re
from pathlib import Path

from hoikernels._native import parse_ntu
from hoikernels.data.io.files import read_bytes
from hoikernels.data.skeletons.bodies import actors
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity
from hoikernels.data.skeletons.skeleton import NTU

_FILE_NAME = re.compile(r"(S(\d{3})C(\d{3})P(\d{3})R\d{3}(A\d{3}))\.SKELETON")
_TRAINING_PERFORMERS = {1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38}
_TRAINING_CAMERAS = {2, 3}
_SETUPS = 17  # later ones belong to NTU RGB+D 120, which has other splits


def identify(path: Path) -> Identity:
    match = _FILE_NAME.fullmatch(path.name.upper())
    if not match:
        return Identity(path.name)
    setup, camera, performer = map(int, match.group(2, 3, 4))
    trains = {
        "cross-subject": performer in _TRAINING_PERFORMERS,
        "cross-view": camera in _TRAINING_CAMERAS,
    }
    return Identity(match[1], match[5], str(performer), trains if setup <= _SETUPS else {})


def read_ntu(path: Path) -> ClipSet:
    frames, bodies = parse_ntu(read_bytes(path), MAX_FRAMES)
    return identify(path).clip_set(NTU, *actors(bodies, frames, NTU.joints))
