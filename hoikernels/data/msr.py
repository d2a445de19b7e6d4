"""MSR Action3D: `aAA_sSS_eEE_skeleton3D.txt`, with 20 lines of `x y z confidence` a frame."""

import re
from pathlib import Path

from hoikernels._native import parse_number_table
from hoikernels.data.clips import ClipSet, subject_name
from hoikernels.data.files import blaming, read_text
from hoikernels.data.skeleton import MSR as SKELETON

_CLIP_NAME = r"a(\d+)_s(\d+)_e\d+"
_FILE_NAME = re.compile(rf"({_CLIP_NAME})_skeleton3d\.txt")
_USUAL_CLIPS = "files_used_in_cvpr12_paper.txt"
_SPLITS = [
    {2, 3, 5, *others}
    for others in [
        (1, 10),
        (4, 10),
        (6, 7),
        (6, 8),
        (6, 9),
        (6, 10),
        (7, 8),
        (7, 9),
        (8, 10),
        (9, 10),
    ]
]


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
    for number, subjects in enumerate(_SPLITS, 1):
        train = [clip.name for clip in found.clips if int(clip.subject or 0) in subjects]
        found.splits[str(number)] = frozenset(train)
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
