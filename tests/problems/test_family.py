"""What every family refuses before it searches."""

import pytest

import bayes_sysid as bs
from bayes_sysid.inference.delays import DelayScan
from bayes_sysid.support import limits
from tests.plants import record

LONG = {
    "OE": bs.OE(nb=100, nf=1),
    "BJ": bs.BJ(nb=100, nc=1, nd=1, nf=1),
    "ARMAX": bs.ARMAX(na=1, nb=100, nc=1),
    "FIR": bs.FIR(nb=100, noise=bs.noise.ARMA(nc=1)),
    "StateSpace": bs.StateSpace(order=20),
}


@pytest.fixture
def data(monkeypatch):
    """A record that is too long for 100 coefficients. Every search begins with a scan, which fails the test."""
    monkeypatch.setattr(limits, "REGRESSOR_VALUES", 90_000)
    monkeypatch.setattr(DelayScan, "__init__", lambda *_: pytest.fail("A search began."))
    return record(samples=1000)


@pytest.mark.parametrize("method", ["bayes", "evidence", "cv", "pem"])
@pytest.mark.parametrize("name", LONG)
def test_too_many_regressors_are_refused_at_once(data, name, method):
    with pytest.raises(bs.DataError, match="memory"):
        LONG[name].fit(data, method)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (bs.ARX(na=1, nb=100), "iv"),
        (bs.ARX(na=1, nb=100), bs.PEM(prefilter=(0, 1))),
        (bs.FIR(nb=100, noise=bs.noise.ARMA(nd=1)), "pem"),
    ],
)
def test_so_are_those_that_only_the_method_would_hold(data, model, method):
    with pytest.raises(bs.DataError, match="memory"):
        model.fit(data, method)


@pytest.mark.parametrize("method", ["bayes", "pem"])
def test_regressors_that_are_reduced_in_blocks_have_no_such_limit(monkeypatch, method):
    monkeypatch.setattr(limits, "REGRESSOR_VALUES", 90_000)
    data = record(samples=1000, std=0.1)
    assert bs.FIR(nb=100, nk=1, noise=bs.noise.White()).fit(data, method).validate(data).simulation_fit > 90
