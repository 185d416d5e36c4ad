"""Starting points for the prediction-error method."""

import numpy as np
import pytest

import bayes_sysid as bs
from bayes_sysid.solvers.transfer.starts import EquationErrors, plant_denominators
from tests.plants import GAIN, impulse, inside, record, series_of

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")


@pytest.mark.parametrize(("nb", "nf"), [(58, 2), (60, 1), (61, 3), (100, 1), (100, 20)])
def test_every_start_has_its_order_however_long_the_numerator(nb, nf):
    series = series_of(bs.FIR(), record(samples=600))[1]
    assert {len(f) for (f,) in plant_denominators(EquationErrors(series, [1]), [nf], [nb])} == {nf + 1}


@pytest.mark.parametrize("method", ["bayes", "pem"])
@pytest.mark.parametrize("model", [bs.OE(nb=64, nf=1, nk=1), bs.BJ(nb=64, nc=0, nd=1, nf=1, nk=1)], ids=repr)
def test_a_long_numerator_is_fitted(model, method):
    post = model.fit(record(samples=400, std=0.1), method)
    np.testing.assert_allclose(post.impulse(20).mean, impulse(20), atol=0.03)
    assert inside(post.gain(), GAIN, 0.99)


def test_the_fading_response_is_the_true_one_under_a_rich_input():
    series = series_of(bs.FIR(), record(samples=1000, std=0.05, running=True))[1]
    found = EquationErrors(series, [1]).fading_response(0, 60, series.y)
    np.testing.assert_allclose(found, impulse(61)[1:], atol=0.05)
