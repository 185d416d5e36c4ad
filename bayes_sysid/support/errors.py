"""What the package raises, warns and notes."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_settings_lock = threading.RLock()


class Note(str):
    """A finding about a record or a result. It prints and searches as its text followed by its remedy.

    Parameters
    ----------
    kind : str
        What was found, such as ``"feedback"``. Branch on this: kinds are stable, and wording is not.
    text : str
        The finding, in plain words.
    remedy : str, optional
        What to do about it.

    Examples
    --------
    >>> post = bs.FIR(nb=5, nk=2).fit(bs.study.example())
    >>> note = next(note for note in post.notes if note.kind == "truncated")
    >>> "cut short" in note, note.remedy
    (True, 'Raise nb, ...')
    """

    kind: str
    text: str
    remedy: str

    def __new__(cls, kind: str, text: str, remedy: str = "") -> Self:
        note = super().__new__(cls, f"{text} {remedy}" if remedy else text)
        note.kind = kind
        note.text = text
        note.remedy = remedy
        return note

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.kind, self.text, self.remedy)

    def advising(self, remedy: str) -> "Note":
        """The same finding with another remedy."""
        return Note(self.kind, self.text, remedy)


class DataError(ValueError):
    """The data cannot serve. The message names the cause, the place and the remedy.

    Examples
    --------
    >>> try:
    ...     bs.Data(u=[1, 2, 3], y=[1, 2])
    ... except bs.DataError as error:
    ...     print(error)
    u has 3 samples and y has 2...
    """


class DataWarning(UserWarning):
    """A record was mended on reading. The same text stays in ``data.notes``.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", bs.DataWarning)  # refuse files that need mending
    """


class ModelWarning(UserWarning):
    """The data contradict the model, or a numerical check failed. The same text stays in ``post.notes``.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", bs.ModelWarning)
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


@contextmanager
def ignoring(message: str = "", module: str = "") -> Iterator[None]:
    """Ignore some warnings. Threads take turns, since the filters are the process's and one would restore another's."""
    with _settings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, module=module)
        yield


def as_note(message: str | BaseException, prefix: str = "") -> Note:
    """The note that a message, error or warning holds, after `prefix`. Plain words have the kind ``""``."""
    held = message.args[0] if isinstance(message, BaseException) and message.args else message
    note = held if isinstance(held, Note) else Note("", str(message))
    return Note(note.kind, prefix + note.text, note.remedy)
