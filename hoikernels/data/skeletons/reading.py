"""Picks the reader for a path, and gathers the clips of a folder.

See docs/guide/skeleton-data.md.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from hoikernels.data.io.files import blaming, existing
from hoikernels.data.skeletons import bvh, g3d, hdm05, msr, ntu
from hoikernels.data.skeletons.archive import read_archive
from hoikernels.data.skeletons.axes import up_axis
from hoikernels.data.skeletons.clip_folders import Layout
from hoikernels.data.skeletons.clips import FOLDER_SPLIT, NO_FRAME, ClipSet, Identity
from hoikernels.data.skeletons.keypoint_files.contents import NoKeypoints
from hoikernels.data.skeletons.keypoint_files.edges import chosen_skeleton
from hoikernels.data.skeletons.keypoint_files.interpretation import Hints, Trained
from hoikernels.data.skeletons.keypoint_files.reading import (
    SUFFIXES,
    KeypointReader,
    is_keypoint_file,
)
from hoikernels.data.skeletons.skeleton import Skeleton

Value = TypeVar("Value")

_READERS = {
    ".amc": hdm05.read_amc,
    ".bvh": bvh.read_bvh,
    ".npz": read_archive,
    ".skeleton": ntu.read_ntu,
    ".txt": msr.read_msr,
    ".xml": g3d.read_g3d,
}
_IDENTIFIERS = {".amc": hdm05.identify, ".skeleton": ntu.identify, ".txt": msr.identify}
_EXPECTED = (
    "keypoints (.csv, .json, .npy, .npz), a clip archive (.npz), .bvh, MSR Action3D .txt, NTU "
    ".skeleton, HDM05 .amc or numbered G3D .xml files (unpack compressed ones first)"
)
_NO_CLIP = "not in a clip format"
_THREE_NUMBERS = re.compile(rb'(?<![\w.])(-?\d[\d.e+-]*[ \t,;"]+){2}-?\d')


def read_clips(
    path: Path | str,
    progress: bool = False,
    *,
    up: str | None = None,
    reflect: bool = False,
    skeleton: Skeleton | Path | str | None = None,
    coordinates: str | None = None,
    axes: str | None = None,
    min_confidence: float | None = None,
    like: Trained | None = None,
    whole: bool = False,
) -> ClipSet:
    """Reads a file in any of the formats, or all such files in and below a folder.

    The options from `skeleton` on are for keypoints in CSV, JSON and NumPy files.

    Args:
        path: The file or folder. Folders below it may name classes, and the parts of a split.
        progress: Whether to show a bar.
        up: The axis that points up in the files, such as "z" or "-y", if not their format's.
        reflect: Whether their axes have the other handedness.
        skeleton: A `Skeleton`, a known one's name such as "coco-17", edges such as "0-1,1-2", a
            file of edges, or "auto" to join the joints by their distances.
        coordinates: A joint's values: "xy", "xyc", "xyz" or "xyzc", where c is a confidence.
        axes: A letter for each axis of an array, such as "NTJC": N for clips, T time, M people,
            J joints, and C a joint's values.
        min_confidence: A joint with less counts as lost. By default 0.1, and 0 for MediaPipe.
        like: A recogniser or clips, whose skeleton and dimensions settle what files leave open.
        whole: Whether a table's recordings stay whole where their label changes.

    Returns:
        The clips with y up, and a record of what was repaired, guessed or passed over.

    Raises:
        ValueError: If a file is damaged, or can be read in several ways. The message names the
            file, and any option that would settle it.

    Examples:
        >>> np.save("wave.npy", np.random.rand(40, 17, 2))
        >>> read_clips("wave.npy", skeleton="coco-17").clips[0].joints.shape
        torch.Size([40, 17, 3])
    """
    path, up = existing(path), None if up is None else up_axis(up)
    chosen = None if skeleton is None else chosen_skeleton(skeleton)
    hints = Hints(up, chosen, coordinates, axes, min_confidence, like, whole)
    if path.is_dir():
        found = _read_folder(path, hints, progress)
    elif is_keypoint_file(path):
        found = KeypointReader(hints, {}).read([path])[path]
    elif path.suffix.lower() in _READERS:
        found = _read(path, up)
    else:
        raise ValueError(f"{path}: expected {_EXPECTED}")
    if not found.clips:
        raise ValueError(f"{path}: {NO_FRAME}")
    return found.turned("y", reflect)


def _read(source: Path, up: str | None) -> ClipSet:
    """A source is a file, or a folder of G3D frames. Only an archive can state its up axis."""
    reader = g3d.read_g3d if source.is_dir() else _READERS[source.suffix.lower()]
    with blaming(source):
        if reader is read_archive:
            return read_archive(source, up)
        return reader(source).turned(up or "y")


def _read_folder(root: Path, hints: Hints, progress: bool) -> ClipSet:
    skipped: dict[Path, str] = {}
    sources = _usual(list(_sources(root, set(), skipped)), skipped)
    named = {s: label for s in sources if (label := _identity(s).label)}
    # A data set's download may hold notes, lists and other versions of its clips.
    extras = {s for s in sources if named and s not in named and not _has_clip_ending(s)}
    bar = partial(tqdm, desc="reading", leave=False, delay=1, disable=None if progress else True)
    keypoint_files = dict.fromkeys(filter(is_keypoint_file, sources))
    parts, faults = {}, []
    for source in bar([source for source in sources if source not in keypoint_files]):
        if source in extras and msr.is_in_pixels(source):
            skipped[source] = "in screen coordinates"
            continue
        try:
            part = _read(source, hints.up)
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
    # Beside clips of another format, a table or an array is read only if it goes with them.
    guests = set(keypoint_files if parts else ())
    reader = KeypointReader(hints, skipped, ValueError if parts else NoKeypoints)
    parts |= reader.read(bar(list(keypoint_files)))
    if not parts:
        reasons = [f" ({path}: {skipped[path]})" for path in keypoint_files if path in skipped]
        raise ValueError(f"{root}: found no clip{''.join(reasons[:1])}; expected {_EXPECTED}")

    layout = Layout(root, parts)
    if named and not layout.names_classes(named.items()):
        order = sorted(parts, key=lambda source: (source in extras, source.name.lower()))
        parts = {s: parts[s] if s in named else _filed(parts[s], root, s, None) for s in order}
    elif faults:  # among a user's own recordings, a damaged one is an error
        raise faults[0]
    else:
        labels = ((s, c.label) for s, part in parts.items() for c in part.clips if c.label)
        classes = layout.classes if layout.names_classes(labels) else {}
        parts, extras = {s: _filed(p, root, s, classes.get(s)) for s, p in parts.items()}, guests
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
        elif suffix in _READERS or suffix in SUFFIXES:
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
        assumed=part.assumed,
    )


def _merged(
    parts: dict[Path, ClipSet], extras: Collection[Path], skipped: dict[Path, str]
) -> tuple[ClipSet, dict[str, Path]]:
    """In the smallest of their skeletons, and each clip's source. Extras must fit the others."""
    usable = {source: part for source, part in parts.items() if part.clips} or parts
    model = min(usable, key=lambda source: (source in extras, usable[source].skeleton.joints))
    whole, dimensions = ClipSet(usable[model].skeleton), usable[model].dimensions
    whole.left_out = [name for part in parts.values() for name in part.left_out]
    origins: dict[str, Path] = {}
    labelled = []
    for source, part in usable.items():
        try:
            if part.skeleton is not whole.skeleton:
                with blaming(f"does not go with {model}"):
                    part = part.arranged_like(whole.skeleton)
            if part.clips and part.dimensions != dimensions:
                raise ValueError(
                    f"is in {part.dimensions}D, but {model} is in {dimensions}D; "
                    "--coordinates xy reads keypoints without their depth"
                )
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
        whole.assumed += [remark for remark in part.assumed if remark not in whole.assumed]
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
