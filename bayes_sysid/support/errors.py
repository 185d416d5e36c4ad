"""What the package raises and warns."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_sysid.support.notes import Note

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_settings_lock = threading.RLock()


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
