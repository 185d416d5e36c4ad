"""What the package raises and warns."""

import os
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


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
