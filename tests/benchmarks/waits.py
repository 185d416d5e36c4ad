"""What a newcomer waits for in a fresh process, with cold and warm caches: python -m tests.benchmarks.waits."""

import os
import subprocess
import sys
import tempfile
import time

START = (
    "import bayes_sysid as bs, numpy as np; u, e = np.random.default_rng(0).normal(size=(2, 400)); "
    "data = bs.Data(u=u, y=np.convolve(u, np.r_[0, 0, 0.8 ** np.arange(40)])[:400] + 0.3 * e); "
)
WORK = {
    "import and a first fit": ["-c", START + "bs.FIR().fit(data)"],
    "import and a first sample": ["-c", START + "bs.FIR().sample(data, random_seed=0)"],
    "bayes-sysid demo": ["-m", "bayes_sysid", "demo"],
}


def main():
    for name, arguments in WORK.items():
        with tempfile.TemporaryDirectory() as folder:
            caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
            for state in ("cold", "warm"):
                start = time.perf_counter()
                command = [sys.executable, *arguments]
                subprocess.run(command, cwd=folder, env=os.environ | caches, check=True, capture_output=True)
                print(f"{name:28}{state:6}{time.perf_counter() - start:6.1f} s", flush=True)


if __name__ == "__main__":
    main()
