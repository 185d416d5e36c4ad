"""Errors and warnings as single lines that speak of options, where the library's speak of Python."""

import re
import sys
from typing import Any

_KEYWORDS = "dt|time|time_format|decimal|sheet|encoding|u_before|nk|method|target_accept|test|criterion"


def _option(match: re.Match[str]) -> str:
    return "--" + match[1].replace("_", "-") + " " * bool(match[2])


_PHRASES: list[tuple[str, Any]] = [
    (r", and its slope is the gain of a fit to bs\.Data.*", "."),
    (r"bs\.read\(\.\.\., inputs=(.*)\)", r"--input \1"),
    (r"bs\.ARMAX\(na=2, nb=2, nc=2, nk=1\)", "--model armax --na 2 --nb 2 --nc 2 --nk 1"),
    (r"such as noise=bs\.noise\.ARMA\(2, 1\)", "such as --noise arma (fir, oe) or a higher --nc (armax, bj)"),
    (r"noise=bs\.noise\.ARMA\(2, 1\)", "--noise arma"),
    (r"noise=bs\.noise\.StudentT\(\)", "--noise student-t"),
    (r"bs\.identify(\(data\))?", "--model auto"),
    (r"model\.sample\(data\)", "--method nuts"),
    (r"use data\.resample", "use --resample"),
    (r" \(bs\.excitation_order\(u\) tells how far\)", ""),
    (r"Raise bs\.PEM\(iterations=\.\.\.\), or lower", "Lower"),
    (r"bs\.AR or bs\.ARMA", "--model arx or --model armax"),
    (r"bs\.OE", "--model oe"),
    (r"Give an instance, such as bs\.kernels\.TC\(\), or one", "Give one"),
    (r"pass the parts as a list", "give the parts as several files"),
    (r"post\.save wrote", "--save wrote"),
    (r"dayfirst=True", "--dayfirst"),
    (r"dayfirst=False", "--no-dayfirst"),
    (r"u_before=\[([^\]]*)\]", lambda match: "--u-before " + match[1].replace(",", "")),
    (r"(?<= )u_before\b(?!=)|^u_before\b(?!=)", "--u-before"),
    # "has dt=2" and "OE(nb=2, nk=1)" state facts, and name no option.
    (
        r"(?<!has )(?<!new )(?<!so )(?<!multiple of )(?<![\w('-])(" + _KEYWORDS + r")=(?![^()]*\))(?=([^\s.,;])?)",
        _option,
    ),
    (r'--method "(\w+)"', r"--method \1"),
]


def for_the_shell(message: str) -> str:
    message = " ".join(message.split())
    for pattern, replacement in _PHRASES:
        message = re.sub(pattern, replacement, message)
    return message


def complain(error: BaseException) -> None:
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: " * bool(error.filename) + f"{error.strerror}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use a shorter record, or --resample."
    else:
        message = for_the_shell(str(error))
    print("bayes-sysid: error:", *message.splitlines(), file=sys.stderr)


class Warner:
    """Stands in for `warnings.showwarning`, and shows each text once."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def __call__(self, message: Warning | str, *place: Any, **more: Any) -> None:
        if (text := for_the_shell(str(message))) not in self._shown:
            self._shown.add(text)
            print(f"bayes-sysid: warning: {text}", file=sys.stderr)
