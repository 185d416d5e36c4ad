"""Whatever the record, a fit ends in a finite result or in a DataError."""

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from scipy import signal

import bayes_sysid as bs
from tests.plants import record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning", "error::RuntimeWarning")

GOOD = record(samples=60)
INPUTS = {
    "white": lambda rng, n: rng.normal(size=n),
    "step": lambda rng, n: 1.0 * (np.arange(n) >= n // 3),
    "sine": lambda rng, n: np.sin(0.4 * np.arange(n)),
    "last sample": lambda rng, n: 1.0 * (np.arange(n) == n - 1),
    "constant": lambda rng, n: np.ones(n),
}
GAPS = {
    "none": lambda rng, n: np.zeros(n, bool),
    "scattered": lambda rng, n: rng.random(n) < 0.3,
    "every other": lambda rng, n: np.arange(n) % 2 == 0,
    "start": lambda rng, n: np.arange(n) < n // 2,
    "nearly all": lambda rng, n: rng.random(n) < 0.9,
}
FITS = {
    "FIR": bs.FIR().fit,
    "FIR, evidence": lambda data: bs.FIR(nb=15, kernel="SS", offset=False).fit(data, "evidence"),
    "FIR, cv": lambda data: bs.FIR(nb=10, nk=1).fit(data, "cv"),
    "FIR, pem": lambda data: bs.FIR().fit(data, "pem"),
    "FIR, robust": bs.FIR(nb=10, nk=1, noise=bs.noise.ARMA(1, innovations=bs.noise.StudentT())).fit,
    "ARX": bs.ARX(na=2, nb=2).fit,
    "ARX, iv": lambda data: bs.ARX(na=1, nb=1, nk=1).fit(data, "iv"),
    "OE": bs.OE(nb=1, nf=1, nk=1).fit,
    "ARMAX, pem": lambda data: bs.ARMAX(na=2, nb=2, nc=1).fit(data, "pem"),
    "BJ, pem": lambda data: bs.BJ(nb=2, nc=1, nd=1, nf=2, nk=0, offset=False).fit(data, "pem"),
    "Modes": bs.Modes().fit,
    "identify": bs.identify,
}


@st.composite
def records(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.sampled_from([150, 60, 25, 12, 6, 1]))
    u = INPUTS[draw(st.sampled_from(list(INPUTS)))](rng, n)
    y = signal.lfilter([0, 1], [1, -draw(st.sampled_from([0.7, 0.0, 1.0]))], u)
    y = y + draw(st.sampled_from([0.1, 0.0, 100.0])) * rng.normal(size=n)
    dtype = draw(st.sampled_from([np.float64, np.float32, np.int16]))
    scales = [100.0 if dtype is np.int16 else 10.0 ** draw(st.integers(-12, 12)) for _ in range(2)]
    u, y = (
        (signal_ * scale).clip(-3e4 * scale / 100, 3e4 * scale / 100).astype(dtype)
        for signal_, scale in zip((u, y), scales, strict=True)
    )
    gaps = GAPS[draw(st.sampled_from(list(GAPS)))](rng, n)
    return bs.Data(u=u, y=np.where(gaps, np.nan, y) if gaps.any() else y, u_before=draw(st.sampled_from([None, 0])))


@pytest.mark.parametrize("name", FITS)
def test_a_finite_result_or_a_clear_error(name):
    """A record that is plainly good must give a result, and so must a fair part of the awkward ones."""
    outcomes = []

    @settings(
        max_examples=8 if name in ("Modes", "identify") else 20,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @example(GOOD)
    @given(records())
    def check(data):
        try:
            post = FITS[name](data)
        except bs.DataError as error:
            assert len(str(error)) > 30 and data is not GOOD, error
            outcomes.append(False)
            return
        outcomes.append(True)
        for response in (post.impulse(10), post.gain(), post.predict(data)):
            assert np.isfinite([response.mean, *response.interval()]).all()
        assert post.log_evidence is None or np.isfinite(post.log_evidence)

    check()
    assert sum(outcomes) > len(outcomes) / 4
