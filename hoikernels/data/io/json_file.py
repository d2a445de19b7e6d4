"""Decodes JSON into typed records. A number may be quoted, and a whole one may have a point."""

import re
from pathlib import Path
from typing import Any

import msgspec

from hoikernels.data.io.files import read_bytes

MAX_BYTES = 2**30

_TEXT_OR_NOT_FINITE = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|Infinity|-Infinity')


def read_json(path: Path, kind: Any) -> Any:
    """Parts of type `msgspec.Raw` stay text, for `decoded`, in a fraction of the memory."""
    return parsed_json(read_bytes(path, MAX_BYTES), kind)


def parsed_json(text: bytes, kind: Any) -> Any:
    """As `read_json`, from a file's content."""
    if b"NaN" in text or b"Infinity" in text:  # Python writes these, which JSON has only in quotes
        text = _TEXT_OR_NOT_FINITE.sub(lambda m: m[0] if m[0][:1] == b'"' else b'"%s"' % m[0], text)
    try:
        return decoded(text, kind)
    except RecursionError:
        raise ValueError("not valid JSON: recursion limit exceeded") from None
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError as error:
        place = int(found[1]) if (found := re.search(r"byte (\d+)", str(error))) else len(text)
        line, column = text.count(b"\n", 0, place) + 1, place - text.rfind(b"\n", 0, place)
        raise ValueError(f"not valid JSON: {error} at line {line} column {column}") from error


def decoded(text: bytes | msgspec.Raw, kind: Any) -> Any:
    return msgspec.json.decode(text, type=kind, strict=False)


def converted(value: object, kind: Any) -> Any:
    """As `decoded`, from lists and dicts."""
    return msgspec.convert(value, kind, strict=False)
