"""Finds and opens photos."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hoikernels.data.io.files import existing
from hoikernels.data.io.notices import Notify, announce

MAX_ELONGATION = 100  # beyond it, a detector's resizing leaves no pixels across

_ENDINGS = ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"


def open_photo(path: Path) -> Image.Image:
    """As a viewer shows it: upright, in 8-bit RGB, on white where it is transparent."""
    try:
        # Pillow warns of damaged notes, and from half its limit of pixels on.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as photo:
                if photo.format == "EPS":
                    raise ValueError("it is PostScript, which would have to be run")
                if max(photo.size) > MAX_ELONGATION * min(photo.size):
                    raise ValueError(f"one side is more than {MAX_ELONGATION} times the other")
                photo.load()
                ImageOps.exif_transpose(photo, in_place=True)
            return _in_rgb(photo)
    except Exception as error:  # Pillow's decoders raise many kinds
        raise ValueError(f"{path}: cannot be read as a photo: {error}") from error


def _in_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode == "F" or (photo.mode == "I" and photo.format == "TIFF"):
        raise ValueError("its values have no known range; save it with 8 or 16 bits")
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.mode in ("LA", "PA", "RGBA") or "transparency" in photo.info:
        layer, photo = photo.convert("RGBA"), Image.new("RGB", photo.size, "white")
        photo.paste(layer, mask=layer)
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def photos_in(paths: Sequence[Path], notify: Notify = warnings.warn) -> list[Path]:
    """The files given, and the photos in the folders given. `notify` hears of the rest."""
    found = []
    for path in map(existing, paths):
        entries = sorted(path.glob("[!.]*")) if path.is_dir() else []
        inside = [file for file in entries if file.suffix.lower() in _ENDINGS and not file.is_dir()]
        if path.is_dir() and not inside:
            raise ValueError(f"{path}: has no photos")
        others = sorted({entry.name for entry in entries} - {file.name for file in inside})
        announce(notify, f"{path}: left out folders, and files not named as photos", others)
        found += inside or [path]
    return found
