"""The ``bayes-sysid`` command."""

import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the words after ``bayes-sysid``, by default those of this process.

    Returns the exit status: 0, 1 for a file or data that cannot serve, 2 for wrong options, 130 after Ctrl-C, or 143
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
            from bayes_sysid.cli.commands import run  # takes a second, in which Ctrl-C must be answered too

            return run(argv)
    except BaseException as error:
        if not received and not isinstance(error, KeyboardInterrupt):  # an interrupted import may raise any error
            raise
        print("\nbayes-sysid: interrupted", file=sys.stderr)
        return 128 + (received[0] if received else signal.SIGINT)
