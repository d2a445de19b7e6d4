"""Picks the reader for a path."""

from pathlib import Path

from hoikernels.data.archive import read_archive
from hoikernels.data.clips import ClipSet
from hoikernels.data.msr import read_msr_file, read_msr_folder


def read_clips(path: Path | str) -> ClipSet:
    """Reads a clip archive (.npz), an MSR Action3D file (.txt), or a folder of the latter."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    readers = {".npz": read_archive, ".txt": read_msr_file}
    reader = read_msr_folder if path.is_dir() else readers.get(path.suffix.lower())
    if reader is None:
        raise ValueError(
            f"{path}: expected a .npz clip archive, or an MSR Action3D .txt file or folder "
            "(unpack a compressed one first)"
        )
    found = reader(path)
    if not found.clips:
        raise ValueError(f"{path}: has no usable frame: none is there, or all are zero or NaN")
    return found
