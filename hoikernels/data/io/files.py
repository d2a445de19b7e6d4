"""Files as bytes and text within limits, and errors that name their place."""

import codecs
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

MAX_TEXT_BYTES = 256 * 2**20
MAX_COORDINATE = 1e9  # of a joint or a box


class UpTo(NamedTuple):
    """A limit on the number of some things, such as `UpTo(128, "joints")`."""

    limit: int
    name: str

    def __str__(self) -> str:
        return self.name

    def check(self, size: int) -> None:
        if size > self.limit:
            raise ValueError(f"has {size} {self.name}; the limit is {self.limit}")


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Puts `place` in front of any complaint about the input."""
    try:
        yield
    except ValueError as error:
        complaint = str(error)
        if len(complaint) > 1000:  # it quotes the input
            complaint = f"{complaint[:600]} ... {complaint[-300:]}"
        raise ValueError(f"{place}: {complaint}") from error


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """For text that its parser takes undecoded. Any byte-order mark is dropped."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe, which may never end
        if size <= limit and len(content := file.read(size or limit + 1)) <= limit:
            return content.removeprefix(codecs.BOM_UTF8)
    raise ValueError(f"larger than the limit of {limit >> 20} MB for such a file")


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, which is what Excel calls Unicode text."""
    content = read_bytes(path)
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None


def existing(path: Path | str) -> Path:
    if not Path(path).exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    return Path(path)


def check_distinct(names: Iterable[object], things: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{count} {things} are named '{name}'")
