"""MSR Action3D: `aAA_sSS_eEE_skeleton3D.txt`, with 20 lines of `x y z confidence` a frame."""

import re
from pathlib import Path

from hoikernels._native import parse_number_table
from hoikernels.data.clips import ClipSet, Skeleton, subject_name
from hoikernels.data.files import blaming, read_text

# From the hip centre: the spine and head, both arms, both legs.
_CHAINS = [
    (6, 3, 2, 19),
    (2, 0, 7, 9, 11),
    (2, 1, 8, 10, 12),
    (6, 4, 13, 15, 17),
    (6, 5, 14, 16, 18),
]
SKELETON = Skeleton.of([(c[k], c[k + 1]) for c in _CHAINS for k in range(len(c) - 1)], (4, 5))

_CLIP_NAME = r"a(\d+)_s(\d+)_e\d+"
_FILE_NAME = re.compile(rf"({_CLIP_NAME})_skeleton3d\.txt")
_USUAL_CLIPS = "files_used_in_cvpr12_paper.txt"


def read_msr_file(path: Path) -> ClipSet:
    """One clip. A file with another kind of name has no label or subject."""
    found = ClipSet(SKELETON)
    _add_file(found, path)
    return found


def read_msr_folder(folder: Path) -> ClipSet:
    """Every clip in and below a folder, or only the usual 557 if their list is there."""
    paths: dict[str, Path] = {}
    listed = None
    for path in sorted(folder.rglob("*")):
        if path.name.lower() == _USUAL_CLIPS:
            with blaming(path):
                listed = {match[0] for match in re.finditer(_CLIP_NAME, read_text(path).lower())}
        match = _FILE_NAME.fullmatch(path.name.lower())
        if match and paths.setdefault(match[1], path) != path:
            raise ValueError(f"{path}: the same clip is also at {paths[match[1]]}")
    names = sorted(paths if listed is None else listed & paths.keys())
    if not names:
        among = "" if listed is None else f" among those that {_USUAL_CLIPS} lists"
        raise ValueError(f"{folder}: found no file named like a01_s01_e01_skeleton3D.txt{among}")
    found = ClipSet(SKELETON)
    for name in names:
        _add_file(found, paths[name])
    return found


def _add_file(found: ClipSet, path: Path) -> None:
    with blaming(path):
        rows = parse_number_table(read_text(path), 4)
        if len(rows) % SKELETON.joints:
            raise ValueError(
                f"expected {SKELETON.joints} lines a frame, but the last frame has "
                f"{len(rows) % SKELETON.joints}; is the file cut short?"
            )
        joints = rows[:, :3].reshape(-1, SKELETON.joints, 3)
        if match := _FILE_NAME.fullmatch(path.name.lower()):
            found.add(match[1], joints, f"a{int(match[2]):02}", subject_name(match[3]))
        else:
            found.add(path.name, joints)
