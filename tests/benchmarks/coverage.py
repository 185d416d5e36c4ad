"""How much of the true response the 90% band holds, for each family under each condition.

Usage: python -m tests.benchmarks.coverage [RECORDS]
"""

import sys
import warnings
from functools import partial

import numpy as np

import bayes_sysid as bs
from tests.conditions import FAMILIES, conditions_of, held, held_between_sines, held_on_a_slow_plant


def show(name, measure, seeds):
    shares = 100 * np.array([measure(seed) for seed in seeds])
    print(f"{name:32} {shares.mean():3.0f}% ± {shares.std() / np.sqrt(len(shares)):.0f}", flush=True)


def by_nuts(seed):
    conditions = [*conditions_of("FIR")]
    infer = partial(bs.Model.sample, draws=300, tune=300, chains=1, random_seed=seed, progressbar=False)
    return held("FIR", conditions[seed % len(conditions)], seed, infer)


def main(count):
    seeds = range(100, 100 + count)  # the tests use those below
    show("FIR, slow plant", partial(held_on_a_slow_plant, bs.FIR(nk=1)), seeds)
    for frequencies in ([0.3], [0.15, 0.4, 1.3]):
        show(f"FIR, sines at {frequencies}", partial(held_between_sines, bs.FIR(nk=1), frequencies), seeds)
    for family in FAMILIES:
        for condition in conditions_of(family):
            show(f"{family}, {condition}", partial(held, family, condition), seeds)
    show("FIR.sample, conditions in turn", by_nuts, seeds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.ModelWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 42)
