"""Where compiled loops are kept, and when they are compiled again."""

import os
from pathlib import Path

import pytest

from tests.processes import python

FILES = {
    "__init__": "",
    "constants": "SCALE = 2",
    "unrelated": "",
    "inner": """
from bayes_sysid.support.compiled import jit
from plant import constants
@jit
def scaled(x):
    return constants.SCALE * x
""",
    "outer": """
from bayes_sysid.support.compiled import jit
from plant.inner import scaled
@jit
def loop(x):
    return scaled(x) + 1
""",
}
CALL = "import plant.unrelated; from plant.outer import loop; print(loop(1), len(loop.stats.cache_hits))"


@pytest.fixture(autouse=True)
def package(_workspace):
    Path("plant").mkdir()
    for name, source in FILES.items():
        Path(f"plant/{name}.py").write_text(source)


def test_the_cache_follows_what_a_loop_imports_and_nothing_else():
    first = python(CALL)
    assert (first.stdout, first.stderr) == ("3 0\n", "")  # and a pipe is told of no compiling
    Path("plant/unrelated.py").write_text("CHANGED = True")
    assert python(CALL).stdout == "3 1\n"
    Path("plant/constants.py").write_text("SCALE = 30")
    assert python(CALL).stdout == "31 0\n"


@pytest.mark.skipif(os.name == "nt", reason="the home folder is not told by HOME")
def test_loops_and_pytensor_run_where_nothing_is_writable():
    # No user, not even root, can make a folder where a file is.
    Path("plant/__pycache__").touch()
    Path("file").touch()
    Path("temporary").mkdir()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.path.abspath("file/home"))
    script = CALL + "; import pytensor; print(oct(pytensor.config.base_compiledir.stat().st_mode & 0o777))"
    done = python(script, **folders, PYTENSOR_FLAGS="", TMPDIR=os.path.abspath("temporary"))
    assert done.stdout == "3 0\n0o700\n"
    assert os.listdir("temporary") == []
