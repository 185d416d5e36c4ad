"""The ``bayes-sysid`` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from bayes_sysid.cli import commands
from bayes_sysid.cli.arguments import UsageError, build_parser
from bayes_sysid.cli.messages import Warner, complain


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The words after ``bayes-sysid``. By default those of this process.

    Returns
    -------
    int
        The exit status: 0, 1 for a file or data that cannot serve, 2 for wrong options, or 130 after Ctrl-C.

    Examples
    --------
    >>> from bayes_sysid.cli import main
    >>> main(["--version"])
    bayes-sysid ...
    0
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every terminal has ° and →
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = Warner()
            options = build_parser().parse_args(argv)
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except SystemExit as finished:  # --help and --version
        return int(finished.code or 0)
    except KeyboardInterrupt:
        print("\nbayes-sysid: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as head, has had enough; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        complain(error)
        return 2 if isinstance(error, UsageError) else 1
    return 0
