"""A study's finished rows on disk: one line of JSON for the settings, then one for each row."""

from __future__ import annotations

import dis
import hashlib
import json
import os
import re
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_FORMAT = "bayes_sysid study 1"
_DEPTH = 12  # ends cycles


class Checkpoint:
    """Opens or starts the file. `rows` holds what was finished before."""

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> None:
        self._path = Path(path)
        digests = {name: _digest(repr(_describe(value)).encode()) for name, value in settings.items()}
        header = _line({"format": _FORMAT, "settings": digests})
        content = self._path.read_bytes() if self._path.exists() else b""
        self.rows: list[dict[str, Any]] = []
        if header.startswith(content):  # new, or cut off before its first row
            self._path.write_bytes(header)
            return
        *lines, torn = content.split(b"\n")
        self._check(lines[0] if lines else torn, digests)
        for number, line in enumerate(lines[1:], 2):
            if row := _parse(line):
                self.rows.append(row)
            elif number == len(lines):
                torn = line + b"\n" + torn
            else:
                raise ValueError(f"Line {number} of {self._path} is damaged. Delete that line to compute it again.")
        if torn:
            os.truncate(self._path, len(content) - len(torn))

    def _check(self, line: bytes, digests: dict[str, str]) -> None:
        header = _parse(line)
        if header.get("format") != _FORMAT:
            raise ValueError(f"{self._path} is not the checkpoint of a study. Choose another file.")
        stored = header["settings"]
        if changed := [name for name in digests | stored if digests.get(name) != stored.get(name)]:
            raise ValueError(
                f"{self._path} belongs to a study with other settings: {', '.join(changed)}. "
                "Restore them, choose another file, or delete this one to start again."
            )

    def append(self, row: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(_line(row))


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content, sort_keys=True).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    try:
        content = json.loads(line)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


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
            return value.shape, _digest(repr(value.tolist()).encode())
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
        case CodeType():
            return _digest(value.co_code), inner(value.co_consts), value.co_names
        case FunctionType():
            return [inner(part) for part in _function_parts(value)]
    kind = type(value)
    if kind.__module__.startswith("pytensor") and hasattr(value, "owner"):  # a prior: its repr has no parameters
        return (str(value.owner.op), inner(value.owner.inputs)) if value.owner else inner(getattr(value, "data", None))
    if hasattr(value, "__dict__") and (kind.__module__.startswith("bayes_sysid") or kind.__repr__ is object.__repr__):
        cached = {name for name in vars(value) if isinstance(getattr(kind, name, None), cached_property)}
        return kind.__qualname__, inner({name: item for name, item in vars(value).items() if name not in cached})
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _names(code: CodeType) -> set[str]:
    """With those of the lambdas and generators inside it."""
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _function_parts(function: FunctionType) -> list[Any]:
    """Its code, and the values that it takes from around it. Other functions that it calls by name are not followed.

    A container of a kind that it writes to is taken for its log, and left out.
    """
    if (function.__module__ or "").startswith("bayes_sysid"):
        return [function.__qualname__]
    named = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    plain = (int, float, str, tuple, list, set, dict, np.generic, np.ndarray, partial)
    settings = {
        name: value
        for name, value in named.items()
        if isinstance(value, plain)
        or hasattr(value, "fit")
        or type(value).__module__.startswith(("bayes_sysid", "pytensor"))
    }
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    stores = any(step.opname == "STORE_SUBSCR" for step in dis.get_instructions(function))
    logs = (list, set) * bool({"append", "extend", "add"} & set(named)) + (dict, list) * stores
    settings = {name: value for name, value in settings.items() if not isinstance(value, logs)}
    enclosed = [value for value in enclosed if not isinstance(value, logs)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, settings]
