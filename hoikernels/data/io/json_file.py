"""Parses JSON a part at a time: as Python objects, all of it would take eight times the memory."""

import codecs
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jiter

from hoikernels._native import inner_json_objects
from hoikernels.data.io.files import blaming, read_bytes

MAX_BYTES = 2**30
_BATCH = 64
_BLANKING = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


class JsonFile:
    """In `outline`, each object two levels deep is a stand-in, which `batches` replaces."""

    def __init__(self, path: Path) -> None:
        self._text = read_bytes(path, MAX_BYTES).removeprefix(codecs.BOM_UTF8)
        self._spans = inner_json_objects(self._text)
        outline, done = bytearray(), 0
        for number, (start, end) in enumerate(self._spans):
            outline += b'%s{"":%d}' % (self._text[done:start], number)
            done = end
        self.outline = self._parse(bytes(outline) + self._text[done:])

    def batches(self, items: list[Any]) -> Iterator[tuple[int, list[Any]]]:
        """Of a list in `outline`, each with the index of its first item. There is at least one."""
        for first in range(0, max(len(items), 1), _BATCH):
            yield first, [self._whole(item) for item in items[first : first + _BATCH]]

    def _whole(self, item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        start, end = self._spans[item[""]]
        return self._parse(self._text[start:end])

    def _parse(self, part: bytes) -> Any:
        with blaming("not valid JSON"):
            try:
                return jiter.from_json(part)
            except ValueError:
                jiter.from_json(self._without_sound_objects())  # gives the place in the file
                raise

    def _without_sound_objects(self) -> bytes:
        text = bytearray(self._text)
        for start, end in self._spans:
            with suppress(ValueError):
                jiter.from_json(part := self._text[start:end])
                text[start + 1 : end - 1] = part[1:-1].translate(_BLANKING)
        return bytes(text)


@contextmanager
def opened_json(path: Path) -> Iterator[JsonFile]:
    """Pauses the collector, which would walk the new lists again and again, and find no cycle."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield JsonFile(path)
    finally:
        if collecting:
            gc.enable()


def has(holder: Any, key: str) -> bool:
    return isinstance(holder, dict) and key in holder


def list_in(holder: Any, key: str) -> list[Any]:
    if not has(holder, key) or not isinstance(holder[key], list):
        raise ValueError(f"expected an object with a list '{key}'")
    return holder[key]


def field_in(holder: Any, key: str, *types: type) -> Any:
    """The value of a key, which must have exactly one of these types."""
    if not has(holder, key) or type(holder[key]) not in types:
        raise ValueError(f"expected an object with '{key}' of type {types[-1].__name__}")
    return holder[key]
