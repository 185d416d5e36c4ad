"""What the command says. Its remedies speak of options, where the library's speak of Python."""

import os
import sys
from typing import Any, TextIO

from bayes_sysid.support.errors import as_note

_REMEDIES = {
    "ambiguous_date": "Pass --dayfirst or --no-dayfirst.",
    "ambiguous_decimal": "Pass --decimal . or --decimal ,",
    "ambiguous_sheet": "Choose one with --sheet.",
    "ambiguous_time": "Pass --time-format %H:%M or --time-format %M:%S.",
    "bad_u_before": "Give that with --u-before.",
    "coarse_stamps": "Give --dt in place of --time.",
    "conflicting_dt": "Give only one of --dt and --time; to change the period, use --resample.",
    "double_steps": "If so, give that period as --dt in place of --time. If samples were dropped, add their rows.",
    "long_hole": "Fill in what was applied, or split the file there and give the parts as several files.",
    "long_pause": "Correct the stamp, or split the file there and give the parts as several files.",
    "missed_response": "try a higher order, another delay or --model auto.",
    "mixed_decimals": "Write all its numbers with the mark given in --decimal.",
    "no_column": "If the names look garbled, pass --encoding, such as cp1251.",
    "not_text": "Save it as CSV, xlsx, Parquet or .mat; or, for UTF-16 without its mark, pass --encoding utf-16-le.",
    "residuals_not_white": "try a richer noise model, such as --noise arma (fir, oe) or a higher --nc (armax, bj).",
    "single_time": "Choose the time column, or give --dt in place of --time.",
    "step_at_start": "--u-before overrules that.",
    "too_short_to_thin": "Give --resample a shorter period.",
    "uneven_stamps": "If only the stamps are wrong, give --dt in place of --time.",
    "unreadable_time": "Correct it, or give its form as in --time-format '%d.%m.%Y %H:%M:%S'.",
}


class UsageError(ValueError):
    """The options are wrong, whatever the files hold."""


def for_the_shell(message: str | BaseException) -> str:
    """The message on one line. If it has a remedy, and its kind has one in options, with that."""
    note = as_note(message)
    return " ".join(note.advising(note.remedy and _REMEDIES.get(note.kind, note.remedy)).split())


def say(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """Print, by default to standard output. The work goes on when a reader, such as head, has had enough."""
    try:
        print(text, end=end, file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), (stream or sys.stdout).fileno())


def complain(error: BaseException) -> None:
    message = for_the_shell(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use a shorter record, or --resample."
    say(" ".join(["bayes-sysid: error:", *message.splitlines()]), sys.stderr)


class Warner(set[str]):
    """Stands in for `warnings.showwarning`, and holds the texts that it has shown, to show each once."""

    def __call__(self, message: Warning | str, *place: Any, **more: Any) -> None:
        if (text := for_the_shell(message)) not in self:
            self.add(text)
            say(f"bayes-sysid: warning: {text}", sys.stderr)
