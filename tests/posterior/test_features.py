"""The probabilities of what a fit can find, and their words."""

import numpy as np
import pytest

from bayes_sysid.posterior.systems.transfer import Transfer
from tests.drawn import branch, posterior, transfer
from tests.posteriors import fitted

NAMES = ("coloured", "drifting", "outliers", "integrating")


def part(count, **noise):
    return transfer(branch([1], count=count), **noise)


def test_probabilities_are_shares_of_the_draws():
    white = [part(10), part(10, c=[1, 0.5], d=[1, 0.5]).summed([True])]
    post = posterior(Transfer.join([*white, part(20, c=[1, 0.5], nu=4), part(60, d=np.convolve([1, -1], [1, -0.3]))]))
    assert [post.probability(name) for name in NAMES] == [0.8, 0.6, 0.2, 0.1]
    assert np.isnan(post.probability("feedback")) and "found  drifting noise (60%)\n" in post.summary() + "\n"
    with pytest.raises(ValueError, match=r"'curved'.*coloured.*feedback"):
        post.probability("curved")


def test_findings_can_only_raise_a_probability():
    findings = {"drifting": [0.97, 0.1], "outliers": [1.0, 0.2], "feedback": [0.99, 0.0]}
    post = posterior(part(10), part(10, nu=4), findings=findings)
    assert post.probability("outliers").to_series().to_dict() == {"Level (m)": 1, "Heat (K)": 1}
    assert post.probability("feedback").values.tolist() == [0.99, 0]
    assert "found  drifting noise (97%), outliers (100%), feedback (99%) in Level" in repr(post)
    assert "found  white noise, outliers (100%) in Heat" in repr(post)


def test_a_point_estimate_has_probabilities_but_finds_nothing():
    assert fitted("states").probability("coloured") > 0.99 and "found" not in repr(fitted("states"))
