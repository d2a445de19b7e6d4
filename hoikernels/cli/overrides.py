"""The option `--set`."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import typer

from hoikernels.data.io.files import blaming

Settings = TypeVar("Settings", bound=Any)

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Changes a setting; may be repeated."),
]


def overridden(settings: Settings, overrides: list[str] | None) -> Settings:
    """Each value is read as the type of the one that it replaces."""
    known = asdict(settings)
    for override in overrides or ():
        name, _, text = override.partition("=")
        name = name.replace("-", "_")
        if name not in known:
            raise ValueError(f"--set: expected one of {', '.join(known)}, got '{name}'")
        with blaming(f"--set {override}"):
            takes_text = str in get_args(get_type_hints(type(settings))[name])  # it may be None
            known[name] = _value(text, "" if takes_text else known[name])
    return replace(settings, **known)


def _value(text: str, like: object) -> Any:
    if isinstance(like, str):
        return None if text == "null" else text
    if isinstance(like, tuple):
        raise ValueError("has an option of its own")
    kind = int if like is None else type(like)
    with suppress(json.JSONDecodeError):
        value: Any = json.loads(text.lower())
        if kind is float and type(value) is int:
            return float(value)
        if type(value) is kind:
            return value
    names = {bool: "true or false", int: "a whole number", float: "a number"}
    raise ValueError(f"expected {names[kind]}")
