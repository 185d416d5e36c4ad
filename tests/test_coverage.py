"""The 90% bands hold about 90% of the truth on records as they are really logged, for each family and condition."""

import pytest

import bayes_sysid as bs
from tests.conditions import FAMILIES, assert_nominal, conditions_of, held, held_between_sines, held_on_a_slow_plant

pytestmark = [pytest.mark.coverage, pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")]

SEEDS = range(48)


@pytest.mark.parametrize(("family", "condition"), [(name, each) for name in FAMILIES for each in conditions_of(name)])
def test_each_family_under_each_condition(family, condition):
    assert_nominal([held(family, condition, seed) for seed in SEEDS])


def test_a_slow_plant():
    assert_nominal([held_on_a_slow_plant(bs.FIR(nk=1), seed) for seed in SEEDS])


def test_between_a_few_sines():
    assert_nominal([held_between_sines(bs.FIR(nk=1), [0.15, 0.4, 1.3], seed) for seed in SEEDS])


def test_least_squares_under_student_t_noise():
    assert_nominal([held("FIR", "outliers", seed, lambda model, data: model.fit(data, "pem")) for seed in SEEDS])
