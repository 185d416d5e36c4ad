"""Time and memory against the record's length: python -m tests.benchmarks.growth.

The times include the tracing of memory.
"""

import tempfile
import time
import warnings
from pathlib import Path

import bayes_sysid as bs
from tests.benchmarks.timing import megabytes


def steps(samples, folder):
    data, held = bs.study.example(samples), []
    return {
        "identify": lambda: held.append(bs.identify(data, progressbar=False)),
        "simulate": lambda: held[0].simulate(data).interval(),
        "predict": lambda: held[0].predict(data).interval(),
        "validate": lambda: held[0].validate(data),
        "save": lambda: held[0].save(Path(folder, "post.nc")),
    }


def main():
    warnings.simplefilter("ignore", bs.ModelWarning)
    with tempfile.TemporaryDirectory() as folder:
        for call in steps(500, folder).values():
            call()
        for samples in (10**5, 10**6):
            for name, call in steps(samples, folder).items():
                start = time.perf_counter()
                peak = megabytes(call)
                print(
                    f"N = {samples:<9}{name:10}{time.perf_counter() - start:8.1f} s{peak:8.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
