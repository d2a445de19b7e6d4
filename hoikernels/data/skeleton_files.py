"""Picks the reader for a path, and gathers the clips of a folder. See docs/skeleton-data.md."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from hoikernels.data import g3d, hdm05, msr, ntu
from hoikernels.data.archive import read_archive
from hoikernels.data.clips import ClipSet, Identity
from hoikernels.data.files import blaming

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


def read_clips(path: Path | str, progress: bool = False) -> ClipSet:
    """Reads a file in any of the formats, or all such files in and below a folder."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not path.is_dir() and path.suffix.lower() not in _READERS:
        raise ValueError(f"{path}: expected {_EXPECTED}")
    found = _read_folder(path, progress) if path.is_dir() else _read(path)
    if not found.clips:
        raise ValueError(f"{path}: has no usable frame: none is there, or all are zero or NaN")
    return found


def _read(source: Path) -> ClipSet:
    """A source is a file, or a folder of G3D frames."""
    reader = g3d.read_g3d if source.is_dir() else _READERS[source.suffix.lower()]
    with blaming(source):
        return reader(source)


def _read_folder(root: Path, progress: bool) -> ClipSet:
    sources = _usual(list(_sources(root, set())))
    if not sources:
        raise ValueError(f"{root}: found no clip; expected {_EXPECTED}")
    folders = _class_folders(root, sources)
    named = {s: label for s in sources if (label := _identity(s).label)}
    is_data_set = bool(named) and not _are_classes(folders, named.items())
    if is_data_set:
        # Its download may hold notes, lists and other versions of the clips.
        sources = [s for s in sources if s in named or s.suffix.lower() in (".amc", ".skeleton")]
        sources.sort(key=lambda source: source.name.lower())
    bar = tqdm(sources, "reading", leave=False, delay=1, disable=None if progress else True)
    parts = {source: _read(source) for source in bar}
    labels = ((s, clip.label) for s, part in parts.items() for clip in part.clips if clip.label)
    by_folder = not is_data_set and _are_classes(folders, labels)
    for source, part in parts.items():
        place = () if is_data_set else source.parent.parts[len(root.parts) :]
        if place:
            parts[source] = _filed(part, "/".join(place), folders[source] if by_folder else None)
    return _merged(parts)


def _sources(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:  # by another link
        return
    seen.add(real)
    frames = False
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        suffix = path.suffix.lower()
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _sources(path, seen)
        elif suffix == ".xml":
            frames = frames or g3d.frame_number(path) is not None
        elif suffix in _READERS and path.stem.lower() not in ("readme", "license", "licence"):
            yield path
    if frames:
        yield folder


def _identity(source: Path) -> Identity:
    identify = _IDENTIFIERS.get(source.suffix.lower())
    return identify(source) if identify else Identity(source.name)


def _usual(sources: list[Path]) -> list[Path]:
    """Without the MSR clips that the data set's list, if it is there, leaves out."""
    lists = [source for source in sources if source.name.lower() == msr.USUAL_CLIPS]
    if not lists:
        return sources
    listed = msr.usual_clips(lists[-1])
    clips = {source: msr.identify(source) for source in sources if source not in lists}
    if kept := [source for source, clip in clips.items() if not clip.label or clip.name in listed]:
        return kept
    raise ValueError(f"{lists[-1]}: lists none of the clips in the folder")


def _class_folders(root: Path, sources: list[Path]) -> dict[Path, str | None]:
    """Each source's folder at the level where they part, below any that only wrap the rest."""
    places = [source.parent.parts[len(root.parts) :] for source in sources]
    level = 0
    while len({p[: level + 1] for p in places}) == 1 and any(len(p) > level + 1 for p in places):
        level += 1
    return {s: p[level] if len(p) > level else None for s, p in zip(sources, places, strict=True)}


def _are_classes(folders: dict[Path, str | None], labels: Iterable[tuple[Path, str]]) -> bool:
    """Folders outrank the clips' own labels if there are several, and none mixes labels."""
    own = defaultdict(set)
    for source, label in labels:
        own[folders[source]].add(label)
    several = len(set(folders.values()) - {None}) > 1
    return not own or (several and all(len(found) == 1 for found in own.values()))


def _filed(part: ClipSet, place: str, label: str | None) -> ClipSet:
    """With the folder before each name, since names may repeat from one folder to the next."""
    return ClipSet(
        part.skeleton,
        [replace(c, name=f"{place}/{c.name}", label=label or c.label) for c in part.clips],
        {f"{place}/{name}": count for name, count in part.filled_frames.items()},
        [f"{place}/{name}" for name in part.left_out],
        {key: frozenset(f"{place}/{name}" for name in names) for key, names in part.splits.items()},
    )


def _merged(parts: dict[Path, ClipSet]) -> ClipSet:
    """In the smallest of their skeletons, with the splits that all of them have."""
    usable = {source: part for source, part in parts.items() if part.clips} or parts
    model = min(usable, key=lambda source: usable[source].skeleton.joints)
    whole = ClipSet(usable[model].skeleton)
    whole.left_out = [name for part in parts.values() for name in part.left_out]
    origins: dict[str, Path] = {}
    for source, part in usable.items():
        if part.skeleton is not whole.skeleton:
            with blaming(f"{source}: does not go with {model}"):
                part = part.arranged_like(whole.skeleton)
        for clip in part.clips:
            if origins.setdefault(clip.name, source) is not source:
                raise ValueError(f"{source}: the same clip is also at {origins[clip.name]}")
        whole.clips += part.clips
        whole.filled_frames |= part.filled_frames
    for key in usable[model].splits:
        if all(key in part.splits for part in usable.values()):
            whole.splits[key] = frozenset().union(*(part.splits[key] for part in usable.values()))
    return whole
