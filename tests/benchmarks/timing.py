"""What the benchmarks share."""

import statistics
import timeit
import tracemalloc


def seconds(call, repeats=7):
    """The median, after a call that warms the caches."""
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def megabytes(call):
    """The peak that Python and NumPy allocate during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
