"""Picks the reader for a path, and gathers the clips of a folder. See docs/skeleton-data.md."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from hoikernels.data.io.files import blaming
from hoikernels.data.skeletons import g3d, hdm05, msr, ntu
from hoikernels.data.skeletons.archive import read_archive
from hoikernels.data.skeletons.axes import up_axis
from hoikernels.data.skeletons.clip_folders import Layout
from hoikernels.data.skeletons.clips import FOLDER_SPLIT, ClipSet, Identity

Value = TypeVar("Value")

_READERS = {
    ".amc": hdm05.read_amc,
    ".npz": read_archive,
    ".skeleton": ntu.read_ntu,
    ".txt": msr.read_msr,
    ".xml": g3d.read_g3d,
}
_IDENTIFIERS = {".amc": hdm05.identify, ".skeleton": ntu.identify, ".txt": msr.identify}
_EXPECTED = (
    "a clip archive (.npz), MSR Action3D .txt, NTU .skeleton, HDM05 .amc or numbered G3D .xml "
    "files (unpack compressed ones first)"
)
_NO_CLIP = "not in a clip format"
_THREE_NUMBERS = re.compile(rb'(?<![\w.])(-?\d[\d.e+-]*[ \t,;"]+){2}-?\d')


def read_clips(
    path: Path | str, progress: bool = False, *, up: str | None = None, reflect: bool = False
) -> ClipSet:
    """Reads a file in any of the formats, or all such files in and below a folder.

    The clips come with y up. `up` names the axis that points up in the files, such as "z" or
    "-y", where it is not their format's. `reflect` is for axes of the other handedness. What was
    repaired or passed over is recorded in the result.
    """
    path, up = Path(path), None if up is None else up_axis(up)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not path.is_dir() and path.suffix.lower() not in _READERS:
        raise ValueError(f"{path}: expected {_EXPECTED}")
    found = _read_folder(path, up, progress) if path.is_dir() else _read(path, up)
    if not found.clips:
        raise ValueError(f"{path}: has no usable frame: none is there, or all are zero or NaN")
    return found.turned("y", reflect)


def _read(source: Path, up: str | None) -> ClipSet:
    """A source is a file, or a folder of G3D frames. Only an archive can state its up axis."""
    reader = g3d.read_g3d if source.is_dir() else _READERS[source.suffix.lower()]
    with blaming(source):
        if reader is read_archive:
            return read_archive(source, up)
        return reader(source).turned(up or "y")


def _read_folder(root: Path, up: str | None, progress: bool) -> ClipSet:
    skipped: dict[Path, str] = {}
    sources = _usual(list(_sources(root, set(), skipped)), skipped)
    named = {s: label for s in sources if (label := _identity(s).label)}
    # A data set's download may hold notes, lists and other versions of its clips.
    extras = {s for s in sources if named and s not in named and not _has_clip_ending(s)}
    bar = tqdm(sources, "reading", leave=False, delay=1, disable=None if progress else True)
    parts, faults = {}, []
    for source in bar:
        if source in extras and msr.is_in_pixels(source):
            skipped[source] = "in screen coordinates"
            continue
        try:
            part = _read(source, up)
        except ValueError as error:
            if _is_prose(source):
                skipped[source] = _NO_CLIP
            elif source in extras:
                skipped[source] = str(error).removeprefix(f"{source}: ")
                faults.append(error)
            else:
                raise
            continue
        if part.clips or not _is_prose(source):
            parts[source] = part
        else:
            skipped[source] = _NO_CLIP
    if not parts:
        raise ValueError(f"{root}: found no clip; expected {_EXPECTED}")

    layout = Layout(root, parts)
    if named and not layout.names_classes(named.items()):
        order = sorted(parts, key=lambda source: (source in extras, source.name.lower()))
        parts = {s: parts[s] if s in named else _filed(parts[s], root, s, None) for s in order}
    elif faults:  # among a user's own recordings, a damaged one is an error
        raise faults[0]
    else:
        labels = ((s, c.label) for s, part in parts.items() for c in part.clips if c.label)
        classes = layout.classes if layout.names_classes(labels) else {}
        parts, extras = {s: _filed(p, root, s, classes.get(s)) for s, p in parts.items()}, set()
    whole, origins = _merged(parts, extras, skipped)
    whole.skipped = {str(path): reason for path, reason in sorted(skipped.items())}
    if layout.parts:
        _add_folder_split(whole, {name: layout.parts[s] for name, s in origins.items()})
    return whole


def _sources(folder: Path, seen: set[Path], skipped: dict[Path, str]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        skipped[folder] = "already read by another link"
        return
    seen.add(real)
    frames = False
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        suffix = path.suffix.lower()
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _sources(path, seen, skipped)
        elif suffix == ".asf" or path.stem.lower() in ("readme", "license", "licence"):
            continue
        elif suffix == ".xml" and g3d.frame_number(path) is not None:
            frames = True
        elif suffix == ".xml":
            skipped[path] = "no frame number in its name"
        elif suffix in _READERS:
            yield path
        else:
            skipped[path] = _NO_CLIP
    if frames:
        yield folder


def _identity(source: Path) -> Identity:
    identify = _IDENTIFIERS.get(source.suffix.lower())
    return identify(source) if identify else Identity(source.name)


def _has_clip_ending(source: Path) -> bool:
    return source.suffix.lower() in (".amc", ".skeleton")


def _is_prose(source: Path) -> bool:
    """Tells notes from a damaged clip, in which some line still has three numbers in a row."""
    if source.suffix.lower() != ".txt" or source.is_dir() or _identity(source).label:
        return False
    with source.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")
    return not _THREE_NUMBERS.search(start)


def _usual(sources: list[Path], skipped: dict[Path, str]) -> list[Path]:
    """Without the MSR clips that the data set's list, if it is there, leaves out."""
    lists = [source for source in sources if source.name.lower() == msr.USUAL_CLIPS]
    if not lists:
        return sources
    listed = msr.usual_clips(lists[-1])
    clips = {source: msr.identify(source) for source in sources if source not in lists}
    for source, clip in clips.items():
        if clip.label and clip.name not in listed:
            skipped[source] = f"not listed in {lists[-1].name}"
    if kept := [source for source in clips if source not in skipped]:
        return kept
    raise ValueError(f"{lists[-1]}: lists none of the clips in the folder")


def _filed(part: ClipSet, root: Path, source: Path, label: str | None) -> ClipSet:
    """With the folder before each name, since names may repeat from one folder to the next."""
    place = "".join(f"{folder}/" for folder in source.parent.parts[len(root.parts) :])

    def renamed(by_name: dict[str, Value]) -> dict[str, Value]:
        return {place + name: value for name, value in by_name.items()}

    return ClipSet(
        part.skeleton,
        [replace(c, name=place + c.name, label=label or c.label) for c in part.clips],
        renamed(part.filled_frames),
        [place + name for name in part.left_out],
        {key: frozenset(place + name for name in names) for key, names in part.splits.items()},
        frozenset(place + name for name in part.validation),
        renamed(part.filled_joints),
        renamed(part.dropped_bodies),
    )


def _merged(
    parts: dict[Path, ClipSet], extras: Collection[Path], skipped: dict[Path, str]
) -> tuple[ClipSet, dict[str, Path]]:
    """In the smallest of their skeletons, and each clip's source. Extras must fit the others."""
    usable = {source: part for source, part in parts.items() if part.clips} or parts
    model = min(usable, key=lambda source: (source in extras, usable[source].skeleton.joints))
    whole = ClipSet(usable[model].skeleton)
    whole.left_out = [name for part in parts.values() for name in part.left_out]
    origins: dict[str, Path] = {}
    labelled = []
    for source, part in usable.items():
        try:
            if part.skeleton is not whole.skeleton:
                with blaming(f"does not go with {model}"):
                    part = part.arranged_like(whole.skeleton)
            for clip in part.clips:
                if clip.name in origins:
                    raise ValueError(f"the same clip is also at {origins[clip.name]}")
        except ValueError as error:
            if source not in extras:
                raise ValueError(f"{source}: {error}") from error
            skipped[source] = str(error)
            continue
        origins |= {clip.name: source for clip in part.clips}
        whole.clips += part.clips
        whole.filled_frames |= part.filled_frames
        whole.filled_joints |= part.filled_joints
        whole.dropped_bodies |= part.dropped_bodies
        if source == model or any(clip.label for clip in part.clips):
            labelled.append(part)
    whole.validation = frozenset().union(*(part.validation for part in labelled))
    for key in usable[model].splits:
        if all(key in part.splits for part in labelled):
            whole.splits[key] = frozenset().union(*(part.splits[key] for part in labelled))
    return whole, origins


def _add_folder_split(whole: ClipSet, parts: dict[str, str]) -> None:
    """With no test part, the validation clips are the ones tested."""
    whole.splits[FOLDER_SPLIT] = frozenset(name for name in parts if parts[name] == "train")
    if "test" in parts.values():
        whole.validation = frozenset(name for name in parts if parts[name] == "val")
