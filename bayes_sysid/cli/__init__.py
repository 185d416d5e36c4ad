"""The ``bayes-sysid`` command."""

import io
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack

from bayes_sysid.cli.messages import UsageError, Warner, complain, say


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The words after ``bayes-sysid``. By default those of this process.

    Returns
    -------
    int
        The exit status: 0, 1 for a file or data that cannot serve, 2 for wrong options, 130 after Ctrl-C, or 143
        after SIGTERM.

    Examples
    --------
    >>> from bayes_sysid.cli import main
    >>> main(["--version"])
    bayes-sysid ...
    0
    """
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # unwinds, so that unfinished files are removed

    try:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM):
                if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, stop))
            _run(argv)
    except BaseException as error:
        if received or isinstance(error, KeyboardInterrupt):  # an interrupted import may raise any error
            say("\nbayes-sysid: interrupted", sys.stderr)
            return 128 + (received[0] if received else signal.SIGINT)
        if not isinstance(error, ValueError | OSError | MemoryError):
            raise
        complain(error)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _run(argv: Sequence[str] | None) -> None:
    from bayes_sysid.cli.arguments import build_parser

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every terminal has ° and →
            stream.reconfigure(errors="backslashreplace")
    try:
        options = build_parser().parse_args(argv)
    except SystemExit:  # after --help or --version, which remain to be flushed
        return say("", end="")
    from bayes_sysid.cli import commands

    with warnings.catch_warnings():
        warnings.showwarning = Warner()
        getattr(commands, options.command)(options)
