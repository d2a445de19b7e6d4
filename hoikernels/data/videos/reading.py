"""Picks the reader for a path."""

import warnings
from pathlib import Path

from hoikernels.data.io.files import blaming
from hoikernels.data.io.notices import Notify
from hoikernels.data.videos.cad120 import read_cad120
from hoikernels.data.videos.track_files import read_tracks
from hoikernels.data.videos.video import Video


def read_videos(path: Path | str, notify: Notify = warnings.warn) -> list[Video]:
    """Reads box tracks (.npz), or a folder with CAD-120's feature files.

    `notify` is told of any files or objects that are left out.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if path.is_dir():
        return read_cad120(path, notify)
    with blaming(path):
        if path.suffix.lower() != ".npz":
            raise ValueError("expected box tracks in a .npz file, or a folder of CAD-120 features")
        return read_tracks(path, lambda text: notify(f"{path}: {text}"))
