"""A study's finished rows on disk: one line of JSON for the settings, then one for each row."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from bayes_sysid.support import PathLike, replacing, warn

_FORMAT = "bayes_sysid study 2"
_FIRST_FORMAT = "bayes_sysid study 1"  # had no key, and knew functions and models by their insides
_BY_NAME = "known by name"  # marks what the first format described otherwise
_DEPTH = 12  # ends cycles


class Checkpoint:
    """Opens or starts the file. `rows` holds what was finished before."""

    def __init__(self, path: PathLike, settings: Mapping[str, Any]) -> None:
        self._path = Path(path)
        self._described = {name: repr(_describe(value)) for name, value in settings.items()}
        self._digests = {name: _digest(text) for name, text in self._described.items()}
        header = _line({"format": _FORMAT, "settings": self._digests})
        content = self._path.read_bytes() if self._path.exists() else b""
        self.rows: list[dict[str, Any]] = []
        if header.startswith(content):  # new, or cut off before its first row
            self._path.write_bytes(header)
            return
        first, *lines = content.split(b"\n")
        self._check(_parse(first))
        for number, line in enumerate(lines[:-1], 2):  # what follows the last line break was cut off
            if row := _parse(line):
                self.rows.append(row)
            elif number < len(lines):
                raise ValueError(f"Line {number} of {self._path} is damaged. Delete that line to compute it again.")
        if (whole := header + b"".join(map(_line, self.rows))) != content:
            with replacing(self._path) as draft:
                draft.write_bytes(whole)

    def _check(self, header: dict[str, Any]) -> None:
        if header.get("format") not in (_FORMAT, _FIRST_FORMAT):
            raise ValueError(f"{self._path} is not the checkpoint of a study. Choose another file.")
        stored = header["settings"]
        trusted = []
        if header["format"] == _FIRST_FORMAT:
            trusted = [name for name in stored if _BY_NAME in self._described.get(name, "")]
            stored |= {name: self._digests[name] for name in [*trusted, "key"]}
        if changed := [name for name in self._digests | stored if self._digests.get(name) != stored.get(name)]:
            raise ValueError(
                f"{self._path} belongs to a study with other settings: {', '.join(changed)}. "
                "Restore them, choose another file, or delete this one to start again."
            )
        if trusted:
            text = f"{self._path} is from an earlier version, so these are taken to be unchanged: {', '.join(trusted)}."
            warn(f"{text} If they are not, delete it.", UserWarning)

    def append(self, row: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(_line(row))


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content, sort_keys=True).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        return json.loads(line) if line.startswith(b"{") else {}
    return {}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _describe(value: Any, depth: int = 0) -> Any:
    """What defines a setting, in a form that is the same in the next process: no addresses, and no hash order."""
    if depth > _DEPTH:
        return None
    inner = partial(_describe, depth=depth + 1)
    match value:
        case np.generic():
            return inner(value.item())
        case float() if value.is_integer():
            return int(value)
        case None | str() | int() | float():
            return value
        case np.ndarray():
            return value.shape, _digest(repr(value.tolist()))
        case Mapping():
            return sorted((str(key), repr(inner(item))) for key, item in value.items())
        case set() | frozenset():
            return sorted(repr(inner(item)) for item in value)
        case list() | tuple():
            return [inner(item) for item in value]
        case partial():
            return inner(value.func), inner(value.args), inner(value.keywords)
        case MethodType():
            return value.__name__, inner(value.__self__)
        case FunctionType() if str(value.__module__).startswith("bayes_sysid"):
            return [value.__qualname__]
        case FunctionType():
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            constant = [item for item in enclosed if not isinstance(item, list | set | dict)]  # those may be its log
            bound = inner([value.__defaults__, value.__kwdefaults__, constant])
            return _BY_NAME, value.__module__, value.__qualname__, bound
    kind = type(value)
    if kind.__module__.startswith("pytensor") and hasattr(value, "owner"):  # a prior: its repr has no parameters
        return (str(value.owner.op), inner(value.owner.inputs)) if value.owner else inner(getattr(value, "data", None))
    is_ours = kind.__module__.startswith("bayes_sysid")
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    if not hasattr(value, "__dict__") or not (is_ours or kind.__repr__ is object.__repr__):
        return text
    cached = {name for name in vars(value) if isinstance(getattr(kind, name, None), cached_property)}
    attributes = inner({name: item for name, item in vars(value).items() if name not in cached})
    if is_ours and hasattr(value, "fit"):  # a model's repr abbreviates arrays, so its attributes count too
        return _BY_NAME, text, attributes
    return kind.__qualname__, attributes
