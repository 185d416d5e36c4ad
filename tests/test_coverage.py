"""The 90% bands hold about 90% of the truth on records as they are really logged.

Over 16 records the share has a standard error of about 0.04. `tests.benchmarks.coverage` fills in the whole grid.
"""

import numpy as np
import pytest

import bayes_sysid as bs
from tests.conditions import NOISES, RECORDS, held, held_between_sines, held_on_a_slow_plant

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")


def assert_nominal(shares):
    assert 0.8 <= np.mean(shares) <= 0.985


@pytest.mark.parametrize(("family", "count"), [("FIR", 48), ("OE", 16)])
@pytest.mark.parametrize("condition", RECORDS | NOISES)
def test_each_condition(condition, family, count):
    """FIR gets more records, since a plant that is not drawn from its prior leaves it less margin."""
    assert_nominal([held(family, condition, seed) for seed in range(count)])


@pytest.mark.parametrize("family", ["ARX", "ARMAX", "BJ", "StateSpace"])
def test_the_other_families_over_all_conditions(family):
    assert_nominal([held(family, condition, seed) for seed, condition in enumerate(2 * [*RECORDS])])


def test_a_slow_plant():
    assert_nominal([held_on_a_slow_plant(bs.FIR(nk=1), seed) for seed in range(16)])


def test_between_a_few_sines():
    assert_nominal([held_between_sines(bs.FIR(nk=1), [0.15, 0.4, 1.3], seed) for seed in range(24)])
