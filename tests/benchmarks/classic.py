"""The classic study: python -m tests.benchmarks.classic [records] [picture]."""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd

import bayes_sysid as bs

warnings.simplefilter("ignore", bs.ModelWarning)


def output_error(data, order):
    return bs.OE(nb=order, nf=order, nk=1, offset=False).fit(data, "pem")


def by_criterion(data, criterion):
    return min((output_error(data, order) for order in range(1, 21)), key=lambda post: post.criteria[criterion])


def estimators(order):
    def regularised(kernel):
        return partial(bs.FIR(nb=100, nk=1, kernel=kernel, offset=False).fit, method="evidence")

    return {
        "OE + AIC": partial(by_criterion, criterion="aic"),
        "OE + BIC": partial(by_criterion, criterion="bic"),
        "OE, true order": partial(output_error, order=order),
        "ridge": regularised("Ridge"),
        "TC": regularised("TC"),
        "identify": partial(bs.identify, offset=False, progressbar=False),
    }


def summary(table):
    """With the number of fits below 0 beside the mean and the median, since one such fit can decide a mean."""
    found = bs.study.summary(table)
    below = (table["fit"] < 0).groupby([table["scenario"], table["estimator"]]).sum()
    found.insert(found.columns.get_loc("median_fit") + 1, "fits_below_0", below)
    return found


def main(records=40, picture="classic.png"):
    tables = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as executor:
        for order in (6, 20):
            scenarios = {
                f"order {order}, N = {n}": bs.study.Scenario(plant=order, samples=n, input=bs.study.low_pass, snr=20)
                for n in (200, 1000)
            }
            tables.append(bs.study.run(estimators(order), scenarios, int(records), lags=101, executor=executor))
    table = pd.concat(tables)
    print(summary(table).round(3).to_string())
    bs.study.boxplot(table, floor=0.5).savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
