"""Where msgspec is not installed, the acceptance run reads sound files with the standard library.

It builds the records that the package asks for, and checks nothing.
"""

import dataclasses
import json as standard_json
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Union, get_args, get_origin


class DecodeError(ValueError):
    pass


class ValidationError(DecodeError):
    pass


class Raw(bytes):
    pass


class Meta:
    def __init__(self, **constraints):
        pass


def convert(value, kind, strict=True):
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if origin is Annotated:
        return convert(value, parts[0])
    if origin in (Union, UnionType):
        options = [part for part in parts if part is not NoneType]
        lists = [part for part in options if get_origin(part) is list and isinstance(value, list)]
        return convert(value, [*lists, *options][0])
    if kind is Raw:
        return Raw(standard_json.dumps(value).encode())
    if dataclasses.is_dataclass(kind):
        fields = [field for field in dataclasses.fields(kind) if field.name in value]
        return kind(**{field.name: convert(value[field.name], field.type) for field in fields})
    if hasattr(kind, "_fields"):
        return kind(*value)
    if origin in (list, tuple):
        return origin(convert(item, parts[0]) for item in value)
    return kind(value) if kind in (bool, int, float) else value


def _decode(text, type, strict=True):
    return convert(standard_json.loads(text), type)


json = SimpleNamespace(decode=_decode)
