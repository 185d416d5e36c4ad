"""Draws with a pole at exactly 1, against SciPy's filters."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from bayes_sysid.posterior.systems.transfer import Transfer
from tests.drawn import DRAWS, DT, branch, named, posterior, transfer
from tests.plants import impulse, inside

B, F = [0.03, 0.01], [1, -0.8]
SLOPE = 0.2  # per sample
WHOLE = [0, 0, 0, *B], np.convolve(F, [1, -1])
KNOTS = [0, 1, 2, 5, 9]


def tank(**options):
    """It balances at u = 41."""
    lag = branch(B, F, 3, spread=options.pop("spread", 0.0))
    return transfer(lag, constant=-SLOPE, u=40.0, y=5.0, **options).summed([True])


def tank_record(samples=300, std=0.0):
    rng = np.random.default_rng(1)
    moves = np.repeat(rng.normal(size=samples // 10 + 5), 10)
    y = signal.lfilter(*WHOLE, moves)[50:]
    return named(41 + moves[50:], 70 + y + std * rng.normal(size=samples))


FORMS = {
    "one fraction": ([branch(B, F, 3)], [([0, 0, 0, *B], F)]),
    "sparse FIR": (
        [branch([1, 3, 2, 1, 0.5], knots=KNOTS)],
        [([0, *np.interp(range(10), KNOTS, [1, 3, 2, 1, 0.5])], [1])],
    ),
    "modes": (
        [branch([1, 0], [1, -0.7, 0]), branch([0, 0], [1, 0, 0]), branch([0.5, 0.2], [1, -1.2, 0.5])],
        [([0, 1], [1, -0.7]), ([0, 0.5, 0.2], [1, -1.2, 0.5])],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_summed_responses_agree_with_scipy(form):
    branches, fractions = FORMS[form]
    post, omega = posterior(transfer(*branches).summed([True])), np.array([1e-4, 0.1, 1.5])
    g = sum(impulse(400, *each) for each in fractions).cumsum()
    bode = sum(signal.freqz(b, np.convolve(f, [1, -1]), DT * omega)[1] for b, f in fractions)
    np.testing.assert_allclose(post.impulse(400).median, g, atol=1e-10)
    np.testing.assert_allclose(post.frequency_response(omega).median, bode, rtol=1e-7)
    np.testing.assert_allclose(post.to_control()(np.exp(1j * DT * omega)), bode, rtol=1e-7)
    np.testing.assert_allclose(impulse(400, post.coefficients["B"], post.coefficients["F"]), g, atol=1e-8)
    poles = post.poles().draws.values[0]
    expected = [1, *(root for _, f in fractions for root in np.roots(f))]
    np.testing.assert_allclose(np.sort_complex(poles), np.sort_complex(expected))
    assert poles[0] == 1 and post.unstable_share == 0 and not post.notes
    zeros = posterior(transfer(*branches)).zeros().draws[0]
    np.testing.assert_allclose(post.zeros().draws[0], zeros, atol=1e-8)
    assert 10 <= post.step().median.size < 60


def test_only_flagged_inputs_integrate_and_only_once():
    system = transfer(branch(B, F), branch([-1], F, source=1), y=3.0).summed([False, True])
    assert system.integrates().shape == (DRAWS, 1, 2) and system.integrates()[0, 0].tolist() == [False, True]
    assert system.frequency(np.zeros(1))[0, 0, :, 0].tolist() == [pytest.approx(SLOPE), -np.inf]
    assert np.isnan(system.offset()).all()
    with pytest.raises(ValueError, match="none yet"):
        system.summed([False, True])


def test_parts_of_any_order_are_joined():
    parts = [transfer(*branches, d=[1, -0.5]) for branches, _ in FORMS.values()]
    parts += [transfer(*branches, c=[1, 0.2, 0.1]).summed([True]) for branches, _ in FORMS.values()]
    joined, u = Transfer.join(parts), np.random.default_rng(0).normal(size=(1, 40))
    for compute in (lambda e: e.simulate(u, np.ones(1)), lambda e: e.noise_impulse(9), lambda e: e.radius()):
        np.testing.assert_allclose(compute(joined), np.concatenate([compute(part) for part in parts]), atol=1e-10)
    assert joined.integrates().ravel().tolist() == [False] * 3 * DRAWS + [True] * 3 * DRAWS


def test_the_level_comes_from_the_first_outputs_or_the_origin():
    post, data = posterior(tank(std=1e-4)), tank_record()
    np.testing.assert_allclose(post.simulate(data).median, data.y, atol=2e-3)
    blind = post.simulate(named(np.full(30, 43.0), np.full(30, np.nan), u_before=43)).median
    np.testing.assert_allclose(blind, 5 + 2 * SLOPE * np.arange(30))


def test_the_level_comes_from_the_end_of_a_history():
    post, data = posterior(tank(std=1e-4)), tank_record()
    spilt = named(data.u, data.y - 3 * (np.arange(300) > 100))
    for response in (
        post.simulate(spilt[200:]),
        post.predict(spilt[200:], 5),
        post.forecast(spilt[:200], data.u[200:]),
    ):
        np.testing.assert_allclose(response.median, spilt.y[200:], atol=2e-3)


def test_each_draw_of_a_mixture_keeps_its_own_level():
    lag = transfer(branch(B, F, 3, count=50), constant=1.0, u=40.0, y=5.0)
    post = posterior(Transfer.join([tank(std=1e-6), lag]))
    draws = post.simulate(named(np.full(40, 41.0), np.full(40, 70.0), u_before=41)).draws
    np.testing.assert_allclose(draws[:DRAWS], 70, atol=0.05)
    np.testing.assert_allclose(draws[DRAWS:], 5 + 1 + SLOPE)
    np.testing.assert_allclose(post.coefficients["F"], WHOLE[1])


def test_an_integrator_is_validated_by_its_simulation():
    post, test = posterior(tank()), tank_record(600, std=0.1)[300:]
    result = post.validate(test)
    assert result.passed and result.simulation_fit > 90 and "unstable" not in result.verdict
    assert inside(post.predict(test), test.y, 0.9).mean() == pytest.approx(0.9, abs=0.05)


def test_the_equation_has_a_level_and_a_rate_and_a_file_keeps_the_integrator():
    post = bs.load(posterior(tank()).save("tank.nc"))
    lines = [" ".join(line.split()) for line in post.summary().splitlines()]
    assert {"+ level", "− 8.2 t", "x(t) = 1.8 x(t−1)"} <= set(lines)


def mixture(integrating, b=B):
    """The others have a gain of 2, and a steepest slope of 0.2 per sample."""
    ramps = transfer(branch(b, F, 3, count=integrating, spread=0.02)).summed([True])
    settles = transfer(branch([0.2], [1, -0.9], 3, count=DRAWS - integrating, spread=0.02))
    return posterior(Transfer.join([ramps, settles]).take(np.random.default_rng(0).permutation(DRAWS)))


@pytest.mark.parametrize("integrating", [150, DRAWS])
def test_a_probable_integrator_has_a_slope(integrating):
    post = mixture(integrating)
    np.testing.assert_allclose(post.gain().draws, SLOPE / DT, rtol=0.1)
    assert "m / % per s  (slope)" in repr(post.gain()) and repr(post).splitlines()[2].startswith("  slope  0.1")
    assert post.gain().plot().get_ylabel() == "slope (m / % per s)"
    table = post.characteristics()
    assert table.loc["gain", "unit"] == "m / % per s (slope)" and table.loc["delay", "median"] == 2 * DT
    assert table.loc["settling time", "median"] == np.inf and table.loc["overshoot", "upper"] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_an_improbable_integrator_leaves_the_gain_open_on_its_side(sign):
    post = mixture(30, sign * np.array(B))
    gain = post.gain()
    assert float(gain.median) == pytest.approx(2, rel=0.01) and np.isinf(gain.draws).sum() == 30
    assert sign * np.inf in list(map(float, gain.interval())) and np.isfinite(gain.interval(0.5)).all()
    assert "inf" in repr(gain) and "e+" not in repr(post) and "slope" not in repr(post)
    assert np.abs(gain.plot().get_ylim()).max() < 5 and np.abs(post.step(500).plot().get_ylim()).max() < 10


def test_an_integrator_leaves_the_other_pairs_their_scales():
    post = posterior(tank(), transfer(branch([0.1], [1, -0.9])))
    ramp, lag = post.step().plot()
    assert lag.get_ylim()[1] < 1.2 < 10 < ramp.get_ylim()[1] and 40 * DT < lag.get_xlim()[1] < 120 * DT
    np.testing.assert_allclose(post.gain().median, [SLOPE / DT, 1])
    assert [unit for _, _, unit in post.gain().rows()] == ["m / % per s", "K / %"]


def test_a_state_space_model_can_integrate_too():
    def matrices(xp, rate):
        return {"F": [[1, rate], [0, 0.8]], "B": [[0], [0.2]], "C": [[1, 0]]}

    u, e = np.random.default_rng(0).normal(size=(2, 200))
    data = named(u, signal.lfilter([0, 0, 0.2 * 0.5], WHOLE[1], u) + 0.01 * e, u_before=0)
    model = bs.GreyBox(matrices=matrices, parameters={"rate": 0.5})
    post = model.fit(data, "pem")
    assert float(post.gain().median) == pytest.approx(0.5 / DT) and post.unstable_share == 0
    assert [post.probability(name) for name in ("integrating", "drifting", "coloured")] == [1, 0, 0]
    assert post.validate(data).simulation_fit > 95
