"""Where results go, and their forms for other programs: JSON and CSV."""

import csv
import io
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayes_sysid.cli.messages import UsageError, say
from bayes_sysid.posterior.response import Response
from bayes_sysid.support import writable, write_text

_PICTURES = (".png", ".svg", ".pdf")


def check_paths(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """Refuse, before any work, a path that cannot be written or that is already spoken for."""
    taken = [(Path(os.path.realpath(Path(path).expanduser())), f"the input {path}") for path in inputs]
    for option, path in outputs.items():
        if path is None or (path == "-" and option in ("--json", "--csv")):
            continue
        if path in ("", "-"):
            raise UsageError(f"{option} needs a file's name.")
        target = writable(path)
        for other, role in taken:
            if target == other or (target.exists() and other.exists() and target.samefile(other)):
                raise UsageError(f"{option} {path} would overwrite {role}. Choose another name.")
        if option == "--figure" and Path(path).suffix.lower() not in _PICTURES:
            raise UsageError(f"--figure takes a name that ends in {', '.join(_PICTURES)}, not {path!r}.")
        taken.append((target, f"the file of {option}"))


def unused_name(stem: str) -> str:
    """stem.png or, if that exists, stem-2.png and so on."""
    names = itertools.chain([f"{stem}.png"], (f"{stem}-{number}.png" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _emit(text: str, path: str) -> None:
    if path == "-":
        return say(text, end="")
    write_text(path, text if text.isascii() else "\ufeff" + text)  # without the mark, Excel misreads UTF-8


def write_json(content: Any, path: str) -> None:
    loose = json.dumps(content, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    strict = json.loads(loose, parse_constant=lambda name: None)  # JSON has neither NaN nor infinity
    _emit(json.dumps(strict, indent=2) + "\n", path)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) or name[:1] in "\t\r\n" else name


def write_csv(simulation: Response, path: str, prob: float, simultaneous: bool) -> None:
    """The time, then each output's median and the ends of its band."""
    layout = simulation.layout
    text = io.StringIO()
    names = [f"{output} {part}" for output in layout.channels.outputs for part in ("median", "lower", "upper")]
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(_as_text, [layout.axis_label, *names]))
    curves = (simulation.median, *simulation.interval(prob, simultaneous))
    table = np.stack([curve.transpose("time", ...).values for curve in curves], axis=-1).reshape(-1, len(names))
    np.savetxt(text, np.column_stack([simulation.median["time"], table]), "%.10g", ",")
    _emit(text.getvalue(), path)
