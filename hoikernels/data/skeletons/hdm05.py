"""HDM05: `HDM_<actor>_<class>_<take>_120.amc` holds angles for the bones of `HDM_<actor>.asf`."""

import functools
import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from hoikernels._native import parse_amc
from hoikernels.data.io.files import blaming, read_bytes
from hoikernels.data.skeletons.asf import parse_asf
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity

MAX_ASF_BYTES = 2**20

_FILE_NAME = re.compile(r"HDM_([a-z]+)_([a-z].*)_\d+_\d+", re.IGNORECASE)
_TRAINING_ACTORS = {"bd", "bk", "dg"}

_rig_of = functools.lru_cache(16)(parse_asf)  # an actor's clips share one


def identify(path: Path) -> Identity:
    match = _FILE_NAME.fullmatch(path.stem)
    if not match:
        return Identity(path.name)
    actor = match[1].lower()
    return Identity(path.stem, match[2], actor, {"standard": actor in _TRAINING_ACTORS})


def read_amc(path: Path) -> ClipSet:
    asf = _asf_for(path)
    with blaming(asf):
        rig = _rig_of(read_bytes(asf, MAX_ASF_BYTES))
    moving = [(bone.name, len(bone.channels)) for bone in rig.bones if bone.channels]
    motion, angle_unit = parse_amc(read_bytes(path), moving, MAX_FRAMES)
    motion[np.isinf(motion)] = np.nan
    joints = rig.joints(motion, angle_unit or rig.angle_unit)
    return identify(path).clip_set(rig.skeleton, [joints], zero_is_lost=False)


def _asf_for(path: Path) -> Path:
    """For a_b.amc: a_b.asf or a.asf, beside it or one folder up; or the only one beside it."""
    words = path.stem.split("_")
    for folder in (path.parent, path.parent / ".."):
        for count in range(len(words), 0, -1):
            for suffix in (".asf", ".ASF"):
                if (asf := folder / ("_".join(words[:count]) + suffix)).is_file():
                    return asf
    pattern = f"hdm_{actor}" if (actor := identify(path).subject) else "[!.]*"
    others = [p for p in path.parent.iterdir() if fnmatchcase(p.name.lower(), f"{pattern}.asf")]
    if len(others) == 1:
        return others[0]
    wanted = f"HDM_{actor}" if actor else path.stem
    raise ValueError(f"expected its skeleton in {wanted}.asf, beside it or one folder up")
