"""The package's names, which are imported when they are first used."""

from tests.processes import python

SCRIPT = """
import sys
import bayes_sysid as bs
assert "numpy" not in sys.modules
assert bs.regression.least_squares and bs.kernels.TC and bs.noise.ARMA and bs.study.run
from bayes_sysid import *
from bayes_sysid import priors
print(all(name in globals() for name in dir(bs)), "FIR" in dir(bs), hasattr(bs, "absent"))
"""


def test_every_name_is_there_and_none_is_loaded_before_its_use():
    assert python(SCRIPT).stdout == "True True False\n"
