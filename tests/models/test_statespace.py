"""The Kalman filter against dense formulas and statsmodels, and the two state-space families as users call them."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import linalg, signal, stats
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import bayes_sysid as bs
from bayes_sysid.data.series import Experiment
from bayes_sysid.inference.problem import Space
from bayes_sysid.lti.matrices import System, discretised, spectral_radius, with_stable_predictor
from bayes_sysid.solvers.statespace.likelihood import Filtered, Unknowns
from tests import plants

pytestmark = pytest.mark.filterwarnings("error::bayes_sysid.ModelWarning")

F = np.array([[0.7, 0.4, 0], [-0.4, 0.7, 0], [0.1, 0, 0.5]])
B = np.array([[1, 0.2], [0, -0.6], [0.5, 1]])
C = np.array([[1, 0, 0.3], [0.2, -0.5, 1]])
K = np.array([[0.3, 0], [0.1, 0.1], [0, 0.2]])
ROOT = np.array([[1, 0], [0.5, 0.8]])
PULSES = np.array([0 * C @ B, *(C @ np.linalg.matrix_power(F, lag) @ B for lag in range(11))])


def two_by_two(seed=0, samples=300, std=0.2, gaps=0.0, settled=False, delay=0, level=0.0):
    rng = np.random.default_rng(seed)
    u, e = rng.normal(size=(samples + 50, 2)), std * rng.normal(size=(samples + 50, 2)) @ ROOT.T
    u[:50] *= not settled
    late = np.column_stack([u[:, 0], np.roll(u[:, 1], delay)]) + level
    late[:delay] = level
    y = signal.dlsim((F, np.hstack([B, K]), C, np.eye(2, 4, 2), 1), np.hstack([late, e]))[1][50:] + np.array([3, -20])
    y[rng.random(y.shape) < gaps] = np.nan
    return bs.Data(u=u[50:] + level, y=y, u_before=level if settled else None)


def pulses(post):
    return post.impulse(12).mean.transpose("time", ...).values


def lag(xp, gain, tau, drift):
    return {"F": [[-1 / tau]], "B": [[gain / tau]], "C": [[1]], "Q": [[drift**2]]}


LAG = {"gain": pm.Normal.dist(0, 5), "tau": pm.LogNormal.dist(1, 1), "drift": pm.HalfNormal.dist(1)}


def tank(seed=0, samples=400):
    """Gain 2, time constant 3, drift 0.2 and noise 0.1, sampled every 0.5."""
    rng, pole = np.random.default_rng(seed), np.exp(-0.5 / 3)
    u, shocks = np.repeat(rng.normal(size=samples // 5), 5), rng.normal(size=(2, samples))
    drive = 2 * (1 - pole) * u + 0.2 * np.sqrt(1.5 * (1 - pole**2)) * shocks[0]
    return bs.Data(u=u, y=signal.lfilter([0, 1], [1, -pole], drive) + 0.1 * shocks[1] + 7, dt=0.5, u_before=0)


def dense(system, stretch, weights, transient, offset):
    """The mean and covariance of all the samples, time by time."""
    f, b, c, d, k, q, root = system
    samples, powers = len(stretch.y), [np.linalg.matrix_power(system.f, lag) for lag in range(len(stretch.y))]

    def response(enters, direct):
        blocks = [direct, *(c @ power @ enters for power in powers)]
        return np.block([[blocks[t - s] if s <= t else 0 * direct for s in range(samples)] for t in range(samples)])

    start, by_e, by_w = np.vstack([c @ p for p in powers]), response(k, np.eye(2)), response(np.eye(3), 0 * c)
    initial = linalg.solve_discrete_lyapunov(f, system.disturbance()) + transient**2 * np.eye(3)
    covariance = start @ initial @ start.T + by_w @ np.kron(np.eye(samples), q) @ by_w.T
    covariance += by_e @ linalg.block_diag(*(root / w @ root.T for w in weights)) @ by_e.T
    mean = response(b, d) @ stretch.u.ravel() + start @ linalg.solve(np.eye(3) - f, b @ stretch.level)
    return mean, covariance + offset**2 * np.kron(np.ones((samples, samples)), np.eye(2))


def stretch_of(samples, gaps, seed=0):
    rng = np.random.default_rng(seed)
    u, y, seen = rng.normal(size=(samples, 2)), rng.normal(size=(samples, 2)), rng.random((samples, 2)) >= gaps
    return Experiment(slice(0, samples), u, y * seen, seen, seen, np.array([0.5, -1.0]), False)


@pytest.mark.parametrize("gaps", [0, 0.01, 0.3])
def test_likelihood_matches_statsmodels(gaps):
    system, stretch = System(F, B, C, 0.3 * ROOT, 0 * K, 0.2 * B @ B.T, ROOT), stretch_of(400, gaps)
    found = Filtered(system, [stretch], Unknowns(0, False, 1, (0, 0)), 2.0, np.zeros(2), np.ones((400, 2)))
    theirs = KalmanFilter(2, 3, design=C, transition=F, selection=np.eye(3), state_cov=system.q, tolerance=0)
    theirs.bind(np.where(stretch.observed, stretch.y, np.nan))
    theirs["obs_cov"], theirs["obs_intercept"] = ROOT @ ROOT.T, system.d @ stretch.u.T
    theirs["state_intercept"] = B @ stretch.u.T
    initial = linalg.solve_discrete_lyapunov(F, system.q) + 4 * np.eye(3)
    theirs.initialize_known(linalg.solve(np.eye(3) - F, B @ stretch.level), initial)
    assert -found.deviance / 2 == pytest.approx(theirs.loglike(), rel=1e-10)
    assert gaps or len(found.passes[0].gains[1]) < 60  # the covariance has converged


def test_likelihood_and_leave_one_out_match_the_dense_formulas():
    system, stretch = System(F, B, C, 0.3 * ROOT, K, 0.2 * B @ B.T, ROOT), stretch_of(25, 0.2)
    weights, seen = np.random.default_rng(1).gamma(3, size=(25, 2)), stretch.observed.ravel()
    found = Filtered(system, [stretch], Unknowns(10, False, 1, (0, 0)), 2.0, np.zeros(2), weights)
    mean, covariance = dense(system, stretch, weights, 2.0, 10)
    left, covariance = (stretch.y.ravel() - mean)[seen], covariance[np.ix_(seen, seen)]
    assert -found.deviance / 2 == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(left))
    precision = linalg.inv(covariance)
    expected = stats.norm.logpdf(precision @ left / precision.diagonal(), scale=precision.diagonal() ** -0.5)
    np.testing.assert_allclose(found.leave_one_out().ravel()[seen], expected, rtol=1e-8)


def check_gradient(problem):
    space, rng = Space(problem), np.random.default_rng(0)
    weights = {"weights": rng.gamma(3, size=problem.priors["weights"].shape)} if "weights" in problem.priors else {}
    values = {name: 0.2 * rng.normal(size=np.shape(value)) for name, value in space.values(space.centre).items()}
    values = {name: value + (name[-4:] != "free") for name, value in values.items()} | weights
    bars = problem.gradient(values)[1]
    for name, value in values.items():
        step = 1e-6 * rng.normal(size=np.shape(value))
        high, low = (problem.evaluate(values | {name: value + sign * step})[0] for sign in (1, -1))
        assert np.vdot(bars[name], step) == pytest.approx((high - low) / 2, rel=1e-5, abs=1e-11), name


@pytest.mark.parametrize("offset", [True, False, "each"])
def test_gradient_over_experiments_gaps_history_and_delays(offset):
    data = [two_by_two(0, 80, gaps=0.1)[10:], two_by_two(1, 150, settled=True, level=2.0)]
    problem = plants.problem_of(bs.StateSpace(order=3, nk=[0, 3], offset=offset), data)
    for each in (problem, problem.changed(flat=True), problem.exact(marginalize=False)):
        check_gradient(each)


def test_gradient_of_a_grey_box_and_of_latent_weights():
    problem = plants.problem_of(bs.GreyBox(matrices=lag, parameters=LAG, continuous=True), tank(samples=100))
    check_gradient(problem)
    latent = problem.changed(innovations=bs.noise.StudentT(nu=4), latent=True)
    values = {"gain": 2.0, "tau": 3.0, "drift": 0.2, "noise_std": 0.1, "weights": np.ones(100)}
    step = 1e-6 * np.random.default_rng(0).normal(size=100)
    high, low = (latent.evaluate(values | {"weights": 1 + sign * step})[0] for sign in (1, -1))
    assert latent.gradient(values)[1]["weights"] @ step == pytest.approx((high - low) / 2, rel=1e-5)


def test_sampling_a_continuous_system_matches_closed_forms_when_it_is_stiff():
    f, q = np.array([[-2000.0, 30], [0, -0.5]]), np.array([[2.0, 0.3], [0.3, 1]])
    found = discretised(System(f, B[:2], C[:, :2], 0 * ROOT, 0 * ROOT, q, ROOT), 0.7)
    moved, settled = linalg.expm(0.7 * f), linalg.solve_continuous_lyapunov(f, -q)
    np.testing.assert_allclose(found.b, linalg.solve(f, (moved - np.eye(2)) @ B[:2]), rtol=1e-9)
    np.testing.assert_allclose(found.q, settled - moved @ settled @ moved.T, rtol=1e-9)


def test_an_unstable_predictor_is_replaced_by_its_stable_twin():
    system = System(F, B, C, 0 * ROOT, -6 * K, 0 * F, ROOT)
    twin, stretch = with_stable_predictor(system), stretch_of(10, 0)
    assert spectral_radius(F - twin.k @ C) < 1 < spectral_radius(F - system.k @ C)
    np.testing.assert_allclose(*(dense(s, stretch, np.ones((10, 2)), 0, 0)[1] for s in (system, twin)), atol=1e-9)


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


def test_bands_have_their_nominal_coverage():
    posts = (bs.StateSpace(order=2, nk=1).fit(plants.record(seed, c=[1, 0.5], running=True)) for seed in range(12))
    with warnings.catch_warnings(action="ignore"):
        held = [plants.inside(post.impulse(15), plants.impulse(15), 0.9)[1:] for post in posts]
    assert 0.8 < np.mean(held) < 0.98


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


def test_replicates_follow_the_likelihood():
    problem = plants.problem_of(bs.StateSpace(order=3, nk=1), two_by_two(samples=40))
    space, rng = Space(problem), np.random.default_rng(0)
    values = space.values(space.centre) | {"F_free": np.full(6, 0.2), "B_free": B.ravel(), "K_free": K.ravel()}
    drawn = np.array([problem.replicate(values, rng) for _ in range(1500)])
    mean, covariance = dense(
        problem.system(values), problem.experiments[0], np.ones((40, 2)), values["transient_scale"], 10
    )
    drawn = (drawn.reshape(-1, 2, 40).mT - problem.data.origin) / problem.data.scale
    white = linalg.solve_triangular(
        linalg.cholesky(covariance, lower=True), (drawn.reshape(-1, 80) - mean).T, lower=True
    )
    assert np.abs(white.mean(axis=1)).max() < 0.11 and np.abs(white.std(axis=1) - 1).max() < 0.08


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
