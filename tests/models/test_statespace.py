"""The two state-space families as users call them."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import linalg, signal, stats

import bayes_sysid as bs
from bayes_sysid.lti.matrices import spectral_radius
from tests import plants
from tests.conditions import assert_nominal
from tests.states import LAG, ROOT, B, C, F, K, lag, tank, two_by_two

pytestmark = pytest.mark.filterwarnings("error::bayes_sysid.ModelWarning")

PULSES = np.array([0 * C @ B, *(C @ np.linalg.matrix_power(F, lag) @ B for lag in range(11))])


def pulses(post):
    return post.impulse(12).mean.transpose("time", ...).values


@pytest.mark.parametrize("options", [{}, {"settled": True}, {"gaps": 0.05}, {"delay": 3}])
def test_noise_free_systems_are_recovered_exactly(options):
    delay = options.get("delay", 0)
    post = bs.StateSpace(order=3, nk=[1, 1 + delay]).fit(two_by_two(std=0, samples=150, **options), method="pem")
    expected = np.stack([PULSES[..., 0], np.vstack([np.zeros((delay, 2)), PULSES[: 12 - delay, :, 1]])], axis=-1)
    np.testing.assert_allclose(pulses(post), expected, atol=1e-7)
    np.testing.assert_allclose(post.coefficients["offset"], [3, -20], atol=1e-6)


@pytest.mark.parametrize("nk", [0, 1, 7])
def test_order_and_delay_are_found(nk):
    b = [0] * nk + [1.0, 0.5]
    post = bs.StateSpace().fit(plants.record(b=b, std=0.2, running=True), method="pem")
    assert post.delay.sel(nk=nk) == 1
    assert post.coefficients["F"].shape == (2, 2)


def test_outputs_of_different_orders_get_their_own_states():
    first = plants.record(b=[0, 1], f=[1, -0.5], std=0)
    second = plants.record(b=[0, 1, 0.3], f=np.convolve(plants.F, [1, 0.6]), std=0)
    post = bs.StateSpace(order=4, nk=1).fit(bs.Data(u=first.u, y=np.column_stack([first.y, second.y])), method="pem")
    np.testing.assert_allclose(
        pulses(post)[:, 1], plants.impulse(12, [0, 1, 0.3], np.convolve(plants.F, [1, 0.6])), atol=1e-7
    )


def test_maximum_likelihood_agrees_with_armax():
    data = plants.record(c=[1, 0.4], d=plants.F, samples=600, running=True)
    ours, armax = (m.fit(data, method="pem") for m in (bs.StateSpace(order=2, nk=1), bs.ARMAX(na=2, nb=2, nc=2, nk=1)))
    assert ours.criteria["aic"] == pytest.approx(armax.criteria["aic"], abs=4)
    assert ours.criteria["fpe"] == pytest.approx(armax.criteria["fpe"], rel=0.005)
    assert ours.covariance.loc["F_free[0]", "F_free[0]"] == pytest.approx(
        armax.covariance.loc["A[2]", "A[2]"], rel=0.05
    )
    assert ours.history["loss"].iloc[-1] == pytest.approx(ours.criteria["loss"])
    for horizon in (1, 4):
        np.testing.assert_allclose(*(p.predict(data[400:], horizon).mean for p in (ours, armax)), atol=0.03)
        widths = [float(p.predict(data[560:], horizon).std.mean()) for p in (ours, armax)]
        assert widths[0] == pytest.approx(widths[1], rel=0.02)


def test_results_do_not_depend_on_units():
    data, sizes = two_by_two(samples=150), np.array([1e-12, 1e12])
    plain = bs.StateSpace(order=3, nk=1).fit(data)
    scaled = bs.StateSpace(order=3, nk=1).fit(bs.Data(u=data.u * sizes[::-1], y=data.y * sizes ** [1, 0.5]))
    units = sizes[:, None] ** [[1], [0.5]] / sizes[::-1]
    np.testing.assert_allclose(pulses(scaled) / units, pulses(plain), atol=0.005)
    assert scaled.log_evidence == pytest.approx(plain.log_evidence - 150 * np.log(1e-6), abs=0.3)


@pytest.mark.coverage
def test_bands_have_their_nominal_coverage():
    posts = (bs.StateSpace(order=2, nk=1).fit(plants.record(seed, c=[1, 0.5], running=True)) for seed in range(48))
    with warnings.catch_warnings(action="ignore"):
        held = [plants.inside(post.impulse(15), plants.impulse(15), 0.9)[1:].mean() for post in posts]
    assert_nominal(held)


def test_every_result_works_with_several_outputs():
    train, test = two_by_two(samples=400, gaps=0.03, delay=2).split(0.75)
    post = bs.StateSpace(order=3, nk=[1, 3]).fit(train)
    found, plant = post.coefficients, post.to_control()
    assert spectral_radius(found["F"] - found["K"] @ found["C"]) < 1
    np.testing.assert_allclose(found["R"], 0.04 * ROOT @ ROOT.T, atol=0.008)
    assert (abs(plant.dcgain() - C @ linalg.solve(np.eye(3) - F, B)) < 3 * post.gain().std).all()
    response = post.frequency_response([0.7]).mean.sel(omega=0.7)
    np.testing.assert_allclose(response, plant(np.exp(0.7j)), atol=0.005)
    poles, zeros = (roots.draws.isel(output=0, input=0) for roots in (post.poles(), post.zeros()))
    assert (abs(poles.mean("draw") - [0.7 + 0.4j, 0.7 - 0.4j, 0.5]) < 3 * poles.std("draw")).all()
    true_zeros = np.sort(np.roots(signal.ss2tf(F, B, C[:1], [[0, 0]])[0][0, 1:]))[::-1]
    assert (abs(zeros.mean("draw") - true_zeros) < 3 * zeros.std("draw")).all()
    shaping = (C @ linalg.solve(np.exp(0.7j) * np.eye(3) - F, K) + np.eye(2)) @ (0.2 * ROOT)
    np.testing.assert_allclose(post.noise_spectrum([0.7]).median.squeeze(), (abs(shaping) ** 2).sum(axis=1), rtol=0.3)
    checked = post.validate(test)
    assert (checked.simulation_fit > 80).all() and (checked.coverage > 0.88).all()
    assert post.forecast(test, np.zeros((30, 2))).median.isel(time=-1).values == pytest.approx([3, -20], abs=0.1)
    assert "x(t+1) = F x(t)" in post.summary()
    assert post.idata.posterior["B"].dims == ("chain", "draw", "state", "input")
    np.testing.assert_array_equal(pulses(bs.load(post.save("plant.nc"))), pulses(post))


def test_each_experiment_has_its_own_offset():
    first, second = plants.record(0, std=0.2), plants.record(1, std=0.2)
    post = bs.StateSpace(order=2, nk=1, offset="each").fit([first, bs.Data(u=second.u, y=second.y + 5)])
    assert post.idata.posterior["offset"].mean(["chain", "draw"]).values == pytest.approx([0, 5], abs=0.05)


@pytest.mark.parametrize("method", ["bayes", "pem"])
def test_student_t_noise_discounts_outliers(method):
    data, spikes = plants.record(std=0.2), [30, 111, 200, 260]
    spoilt = bs.Data(u=data.u, y=data.y + 40 * np.isin(np.arange(300), spikes), u_before=0)
    post = bs.StateSpace(order=2, nk=1, noise=bs.noise.StudentT()).fit(spoilt, method=method)
    assert set(spikes) <= set(post.outliers["sample"])
    np.testing.assert_allclose(pulses(post), plants.impulse(12), atol=0.04)


def test_advice_names_the_remedy():
    with pytest.warns(bs.ModelWarning, match="Raise the order"):
        bs.StateSpace(order=1, nk=1).fit(plants.record(std=0.05), method="pem")


def test_a_record_without_inputs_gives_a_noise_model():
    y = signal.lfilter([1, 0.4], [1, -0.8], np.random.default_rng(0).normal(size=500))
    ours, arma = (model.fit(bs.Data(y=y), method="pem") for model in (bs.StateSpace(order=1), bs.ARMA(na=1, nc=1)))
    assert ours.coefficients["F"][0, 0] == pytest.approx(-arma.coefficients["A"][1], abs=1e-3)
    np.testing.assert_allclose(*(post.forecast(bs.Data(y=y), steps=5).mean for post in (ours, arma)), atol=0.01)


def test_priors_can_be_fixed():
    post = bs.StateSpace(order=2, nk=1, priors={"K": 0, "offset": 0}).fit(plants.record())
    assert not post.coefficients["K"].any()
    assert post.coefficients["offset"] == pytest.approx(0, abs=1e-12)


@pytest.mark.coverage
def test_sampling_agrees_with_fit_and_has_no_divergences():
    model, data = bs.StateSpace(order=2, nk=1), plants.record(c=[1, 0.5], samples=150)
    with warnings.catch_warnings(action="ignore"):  # short chains
        post = model.sample(data, draws=300, tune=200, chains=2, random_seed=1, progressbar=False)
    fitted = model.fit(data).gain()
    assert post.diagnostics["divergences"] == 0
    assert float(post.gain().median) == pytest.approx(float(fitted.median), abs=0.3 * float(fitted.std))
    assert float(post.gain().std) == pytest.approx(float(fitted.std), rel=0.15)
    assert 4 < az.loo(post.idata).p < 11


def test_grey_box_recovers_physical_parameters():
    model, truth = bs.GreyBox(matrices=lag, parameters=LAG, continuous=True), {"gain": 2, "tau": 3, "drift": 0.2}
    post, estimate = model.fit(tank()), model.fit(tank(), method="pem")
    for name, value in (truth | {"noise_std": 0.1}).items():
        draws = post.idata.posterior[name]
        assert abs(draws.mean() - value) < 3 * draws.std()
        assert np.sqrt(estimate.covariance.loc[name, name]) == pytest.approx(float(draws.std()), rel=0.15)


def test_a_given_noise_covariance_equals_a_level_with_weights():
    def measured(xp, **parameters):
        return lag(xp, **parameters) | {"R": 0.01}

    weighted = bs.noise.White(0.2, weights=np.full(400, 4.0))
    fixed, heights = {"gain": 2, "tau": 3, "drift": 0}, []
    for matrices, noise in ((measured, None), (lag, weighted)):
        model = bs.GreyBox(matrices=matrices, parameters=fixed, continuous=True, noise=noise)
        heights.append(plants.problem_of(model, tank()).evaluate({})[0])
    assert heights[0] == pytest.approx(heights[1])


def test_grey_box_evidence_matches_quadrature():
    model = bs.GreyBox(
        matrices=lag, parameters=LAG | {"gain": 2, "drift": 0.2}, continuous=True, noise=bs.noise.White(0.1)
    )
    problem, grid = plants.problem_of(model, tank()), np.linspace(2, 4.5, 200)
    density = np.exp([problem.evaluate({"tau": tau})[0] for tau in grid]) * stats.lognorm.pdf(grid, 1, scale=np.e)
    assert model.fit(tank()).log_evidence == pytest.approx(np.log(np.trapezoid(density, grid)), abs=0.02)


@pytest.mark.parametrize("unit", [1.0, 1e-12])
def test_grey_box_takes_an_integrator_in_any_unit(unit):
    def motor(xp, friction, torque):
        return {"F": [[0, unit], [0, -friction]], "B": [0, torque], "C": [1, 0]}

    u = np.random.default_rng(0).normal(size=200) + 0.5
    plant = signal.cont2discrete(tuple(map(np.array, ([[0, 1], [0, -0.8]], [[0], [3]], [[1, 0]], [[0]]))), 0.1)
    data = bs.Data(u=u[50:], y=unit * signal.dlsim(plant, u)[1][50:, 0], dt=0.1)
    model = bs.GreyBox(matrices=motor, parameters={"friction": LAG["tau"], "torque": LAG["gain"]}, continuous=True)
    found = model.fit(data, method="pem").history.iloc[-1]
    assert [found["friction"], found["torque"]] == pytest.approx([0.8, 3], rel=1e-6)


def test_grey_box_joins_a_pymc_model():
    with pm.Model() as outer:
        parameters = {"gain": pm.Normal("gain", 2, 1), "tau": 3.0, "drift": 0.2}
        model = bs.GreyBox(matrices=lag, parameters=parameters, continuous=True, noise=bs.noise.White(0.1))
        model.to_pymc(tank(), name="tank")
    expected = plants.problem_of(model, tank()).evaluate({"gain": 2.1})[0] + stats.norm.logpdf(0.1)
    assert outer.compile_logp(mode="FAST_COMPILE")({"gain": 2.1}) == pytest.approx(expected)
    with pytest.raises(ValueError, match="your own PyMC model"):
        model.fit(tank())


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        (lambda xp, a: [[a]], "must return a dict"),
        (lambda xp, a: {"A": a, "B": 1, "C": 1}, "the key 'A'"),
        (lambda xp, a: {"F": a, "C": 1}, "must return 'B'"),
        (lambda xp, a: {"F": a * xp.eye(2), "B": [[1, 1]], "C": [1, 0]}, r"\(states, inputs\) = \(2, 1\)"),
        (lambda xp, a: {"F": [[a, 0], [1]], "B": 1, "C": 1}, "rectangular"),
        (lambda xp, a: {"F": a, "B": 1, "C": 1, "Q": -1}, "positive semi-definite"),
        (lambda xp, a: {"F": abs(a), "B": 1, "C": 1}, "cannot be differentiated"),
        (lambda xp, b: {}, "must take xp"),
    ],
)
def test_grey_box_explains_a_wrong_function(matrices, message):
    with pytest.raises(ValueError, match=message):
        bs.GreyBox(matrices=matrices, parameters={"a": LAG["drift"]}).fit(tank())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bs.StateSpace(order=0), "order must be"),
        (lambda: bs.StateSpace(noise=bs.noise.ARMA(1, 1)), "noise model of its own"),
        (lambda: bs.StateSpace(priors={"A": 0}), "no prior named"),
        (lambda: bs.StateSpace(order=8).fit(plants.record(samples=20)), "needs at least"),
        (lambda: bs.StateSpace(nk=400).fit(plants.record()), "leaves nothing"),
        (lambda: bs.StateSpace().fit(plants.record(), method="iv"), "is for ARX"),
        (lambda: bs.GreyBox(matrices=lag, parameters=LAG | {"tau": None}), "no default prior"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
