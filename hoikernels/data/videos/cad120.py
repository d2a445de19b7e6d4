"""Gathers CAD-120's published features (Koppula, Gupta and Saxena 2013).

See docs/guide/video-data.md.
"""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.io.files import blaming, check_distinct, read_text
from hoikernels.data.io.notices import Notify, announce
from hoikernels.data.scenes.scene import Features
from hoikernels.data.skeletons.clips import subject_name
from hoikernels.data.videos.cad120_files import (
    EDGE_WIDTH,
    NODE_WIDTH,
    Line,
    Segment,
    TextFile,
    objects_in,
)
from hoikernels.data.videos.video import Video, check_size

MAX_BYTES = 4 * 2**30  # of all videos' features, which short lines can claim much of

_INDEX_FOLDER, _FEATURE_FOLDER = "segments_svm_format", "features_binary_svm_format"
_SUBJECTS = "subjects.txt"
_WORD, _CELL = r'"[^"]*"|\S+', r' *"[^"]*" *|[^,;\t]+'  # quotes hold a name together


class _Index(NamedTuple):
    """A video's files, by the number of their segment."""

    path: Path
    segments: dict[int, Path]  # in order
    changes: dict[int, Path]  # from the segment before
    nodes: int

    @property
    def feature_bytes(self) -> int:
        return 4 * len(self.segments) * self.nodes * (NODE_WIDTH + self.nodes * EDGE_WIDTH)


def has_cad120(folder: Path) -> bool:
    """Whether either published folder lies in it, at any depth."""
    return any(path.name.lower() in (_INDEX_FOLDER, _FEATURE_FOLDER) for path in folder.rglob("*"))


def read_cad120(folder: Path, notify: Notify) -> list[Video]:
    """From the folder that holds both published folders, at any depth."""
    everything = [path for path in sorted(folder.rglob("[!.]*")) if not path.is_dir()]
    paths = [path for path in everything if path.suffix.lower() == ".txt"]
    listings = [path for path in paths if path.parent.name.lower() == _INDEX_FOLDER]
    features = [path for path in paths if path.parent.name.lower() == _FEATURE_FOLDER]
    if not listings:
        raise ValueError(f"{folder}: found no {_INDEX_FOLDER}/VIDEO.txt, and no tracker's output")
    with blaming(folder):
        check_distinct((path.stem for path in listings), "videos")
        check_distinct((path.name.lower() for path in features), "feature files")
    files = {path.name.lower(): path for path in features}
    indices = [_index(path, files) for path in listings]
    if (size := sum(index.feature_bytes for index in indices)) > MAX_BYTES:
        raise ValueError(
            f"{folder}: claims {size >> 20} MB of features; the limit is {MAX_BYTES >> 30} GB"
        )
    tables = [path for path in paths if path.name.lower() == _SUBJECTS]
    subjects = _subjects(tables, listings)
    listed = {path for one in indices for path in (*one.segments.values(), *one.changes.values())}
    unread = sorted(set(everything) - {*listings, *listed, *tables})
    names = [path.relative_to(folder) for path in unread]
    announce(notify, f"{folder}: left out files that no video lists", names)
    return [_video(index, subjects.get(subject_name(index.path.stem))) for index in indices]


def _subjects(tables: list[Path], listings: list[Path]) -> dict[str, str]:
    """By video. Lines that name no video, such as titles, are passed over."""
    videos = {subject_name(path.stem): path.stem for path in listings}
    subjects: dict[str, str] = {}
    for table in tables:
        with blaming(table):
            for number, line in enumerate(read_text(table).splitlines(), 1):
                is_spaced = not re.search(r"[,;\t]", line.strip())
                cells = re.findall(_WORD if is_spaced else _CELL, line.strip())
                cells = [subject_name(cell.strip(' "')) for cell in cells]
                if len(cells) < 2 or cells[0] not in videos or not cells[1]:
                    continue
                if is_spaced and len(cells) > 2:
                    raise ValueError(f"line {number}: expected two words, or a comma between cells")
                if subjects.setdefault(cells[0], cells[1]) != cells[1]:
                    raise ValueError(f"line {number}: a second subject for {videos[cells[0]]}")
    if tables and (unknown := [name for key, name in videos.items() if key not in subjects]):
        raise ValueError(f"{tables[0]}: has no line 'VIDEO SUBJECT' for the video {unknown[0]}")
    return subjects


def _index(path: Path, files: dict[str, Path]) -> _Index:
    with blaming(path):
        file = TextFile(path, counts=2)
        check_size(0, file.counts[0])
        segments, changes = (_numbered(block, files) for block in file.blocks(*file.counts))
        if not segments:
            raise ValueError("lists no segment")
        if unknown := [path for number, path in changes.items() if number not in segments]:
            raise ValueError(f"does not list the segment that {unknown[0].name} leads to")
    first = segments[min(segments)]
    with blaming(first):
        return _Index(path, segments, changes, 1 + objects_in(first))


def _numbered(lines: list[Line], files: dict[str, Path]) -> dict[int, Path]:
    """The files that the lines name, by the segment that each name ends with."""
    found = {}
    for line in lines:
        name = PureWindowsPath(" ".join(line.words)).name.lower()
        if name not in files or not (match := re.search(r"_(\d+)\.txt$", name)):
            raise ValueError(f"line {line.number}: there is no {_FEATURE_FOLDER}/{name:.80}")
        if int(match[1]) in found:
            raise ValueError(f"line {line.number}: segment {match[1]} comes twice")
        found[int(match[1])] = files[name]
    return dict(sorted(found.items()))


def _video(index: _Index, subject: str | None) -> Video:
    shape = len(index.segments), index.nodes
    nodes = np.full((*shape, NODE_WIDTH), np.nan, np.float32)
    edges = np.full((*shape, index.nodes, EDGE_WIDTH), np.nan, np.float32)
    activities, affordances = [], []
    for place, (number, path) in enumerate(index.segments.items()):
        segment = Segment(nodes[place], edges[place])
        with blaming(path):
            activity, uses = segment.read(path)
        activities.append(activity)
        affordances.append(uses)
        if change := index.changes.get(number):
            with blaming(change):
                segment.read_change(change)
    features = Features(torch.from_numpy(nodes), torch.from_numpy(edges))
    return Video(index.path.stem, features, [], subject, activities, affordances)
