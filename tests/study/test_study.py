"""Simulated plants and signals against SciPy; the study runner here, on threads and on a Dask cluster."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import linalg, special
from scipy import signal as sig

import bayes_sysid as bs
from bayes_sysid import study
from bayes_sysid.regression import least_squares
from bayes_sysid.study import scenario

SCENARIOS = {"white": study.Scenario(plant=2), "binary": study.Scenario(plant=3, input=partial(study.prbs, hold=2))}
CALLS = []


class Taps:
    """Least squares, with the parts of a model and of a posterior that a study uses."""

    def __init__(self, nb):
        self.nb = nb

    def fit(self, data):
        result = least_squares(linalg.toeplitz(data.u, np.zeros(self.nb)), data.y)
        return Band(result.estimate, result.std)


class Band(SimpleNamespace):
    def __init__(self, mean=None, std=None):
        super().__init__(mean=mean, std=std)

    def impulse(self, n):
        return self

    def interval(self, prob):
        width = special.ndtri((1 + prob) / 2) * self.std
        return self.mean - width, self.mean + width


def counted(data):
    CALLS.append(len(data))
    if len(CALLS) == int(os.environ.get("INTERRUPT_AT", 0)):
        signal.raise_signal(signal.SIGINT)
    return Taps(20).fit(data).mean


def assert_same(table, expected):
    assert_frame_equal(table.drop(columns="time"), expected.drop(columns="time"), check_exact=True)


def test_example_is_the_stated_plant():
    data = study.example(5000)
    noise = (data.y - 20 - sig.lfilter([0, 0, 0.04, 0.024], [1, -1.5, 0.628], data.u - 50))[100:]
    assert_allclose([noise.mean(), noise.std(), study.EXAMPLE_PLANT.gain()], [0, 0.1, 0.5], atol=0.005)
    assert set(data.u) == {45, 55} and not np.ptp(data.u.reshape(-1, 4), axis=1).any()
    assert (data.dt, data.u_before, data.channels.time_unit) == (0.5, None, "s")
    assert_array_equal(study.example().y, data.y[:400])


@pytest.mark.parametrize("order", [1, 2, 5, 8])
def test_sampling_and_bandwidth_match_scipy(order):
    poles, residues = scenario._modes(order, np.random.default_rng(order))
    pair = poles.imag != 0
    fractions = np.r_[residues / (1 + pair), residues[pair].conj() / 2], np.r_[poles, poles[pair].conj()]
    b, a = (part.real for part in sig.invres(*fractions, []))
    plant = study.random_plant(order, order, oversampling=4, max_radius=0.9999)
    B, F, _ = sig.cont2discrete((b, a), plant.dt, "zoh")
    expected = sig.lfilter(B[0], F, np.eye(1, 2000)[0])
    assert_allclose(plant.impulse(2000), expected / np.linalg.norm(expected), atol=1e-7)
    omega, response = sig.freqs(b, a, np.linspace(0, 10, 50_000))
    bandwidth = omega[np.abs(response) >= np.abs(response).max() / np.sqrt(2)][-1]
    assert_allclose(2 * np.pi / plant.dt, 4 * bandwidth, rtol=0.005)


@pytest.mark.parametrize("order", [1, 6, 21, 50])
def test_random_plants_are_stable_and_of_their_order(order):
    for seed in range(10):
        poles = study.random_plant(order, seed, max_radius=0.9).poles()
        assert len(poles) == order and np.abs(poles).max() <= 0.9


@pytest.mark.parametrize("make", [study.white, study.low_pass, study.prbs, study.multisine, study.chirp])
def test_inputs_are_seeded_and_of_unit_power(make):
    u = make(5001, 1)
    assert u.shape == (5001,) and abs(np.mean(u**2) - 1) < 0.05
    assert np.array_equal(u, make(5001, 1)) and not np.array_equal(u, make(5001, 2))


@pytest.mark.parametrize("make", [study.low_pass, study.multisine, study.chirp])
def test_inputs_fill_their_band_and_no_more(make):
    frequency, power = sig.periodogram(make(8000, band=0.3), fs=2)
    assert power[frequency > 0.36].sum() < 0.01 * power.sum()
    assert_allclose(power[frequency < 0.15].sum() / power.sum(), 0.5, atol=0.05)


def test_prbs_has_a_two_valued_autocorrelation():
    u = study.prbs(63, seed=3)
    assert [u @ np.roll(u, lag) for lag in range(63)] == [63] + [-1] * 62
    assert_array_equal(study.prbs(188, seed=3, hold=3), np.repeat(u, 3)[:188])


@pytest.mark.parametrize("pole", [0, 0.8])
@pytest.mark.parametrize("at_rest", [True, False])
def test_records_have_their_snr_colour_and_past(pole, at_rest):
    conditions = {"plant": study.EXAMPLE_PLANT, "samples": 30_000, "at_rest": at_rest}
    plant, data = study.Scenario(**conditions, snr=5, colour=study.Plant([3], [1, -pole])).draw()
    _, clean = study.Scenario(**conditions, snr=np.inf).draw()
    noise = data.y - clean.y
    assert_allclose(clean.y.var() / noise.var(), 5, rtol=0.05)
    assert_allclose(np.corrcoef(noise[1:], noise[:-1])[0, 1], pole, atol=0.02)
    transient = clean.y - plant.simulate(data.u)
    assert transient[:5].any() != at_rest and np.allclose(transient[100:], 0)
    assert data.u_before == (0 if at_rest else None)


def test_scores_are_those_of_the_stated_record():
    table = study.run({"taps": Taps(20), "array": counted}, SCENARIOS, 3, seed=7, lags=50)
    plant, data = SCENARIOS["binary"].draw([7, 2])
    truth, estimate = plant.impulse(50), np.pad(counted(data), (0, 30))
    assert len(table) == 12 and table.attrs["complete"] and (table["time"] > 0).all()
    assert_allclose(table["fit"][-2:], 1 - np.linalg.norm(truth - estimate) / np.linalg.norm(truth))
    assert list(table["coverage"].isna()) == [False, True] * 6


def test_exact_bands_have_their_nominal_coverage():
    table = study.run({"taps": Taps(40)}, study.Scenario(plant=study.EXAMPLE_PLANT), 100, lags=40, prob=0.8)
    assert abs(table["coverage"].mean() - 0.8) < 0.03


def test_failures_are_recorded_and_plotted():
    estimators = {"good": Taps(20), "raises": Taps(500), "nan": lambda data: [np.nan], "none": lambda data: None}
    with pytest.warns(bs.ModelWarning, match="12 of 20 fits failed.*'raises': DataError"):
        table = study.run(estimators | {"$wild$": lambda data: [9]}, SCENARIOS, 2)
    assert list(study.summary(table).loc["white", "failures"]) == [0, 2, 2, 2, 0]
    assert list(table["fit"].isna()) == list(table["error"] != "")
    figure = study.boxplot(table)
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == list(SCENARIOS)
    assert [text.get_text() for text in figure.axes[0].texts] == ["2 failed"] * 3 + ["2 below 0"]
    assert study.boxplot(table, "time").axes[0].get_xscale() == "log"


@pytest.fixture
def ctrl_c():
    """A process that was started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_keeps_the_finished_rows_and_the_same_call_resumes(monkeypatch, ctrl_c):
    call = partial(study.run, {"counted": counted}, SCENARIOS)
    expected = call(4)
    CALLS.clear()
    monkeypatch.setenv("INTERRUPT_AT", "3")
    with pytest.warns(UserWarning, match="2 of 6 fits are finished"):
        assert not call(3, checkpoint="study.jsonl").attrs["complete"]
    assert_same(call(4, checkpoint="study.jsonl"), expected)
    assert len(CALLS) == 8 + 1


def test_ctrl_c_cancels_what_is_queued():
    class Stalled(Executor):
        def submit(self, *job):
            if len(queued) == 3:
                raise KeyboardInterrupt
            queued.append(Future())
            return queued[-1]

    queued = []
    with pytest.warns(UserWarning, match="0 of 100"):
        assert study.run({"taps": Taps(5)}, SCENARIOS, executor=Stalled()).empty
    assert [future.cancelled() for future in queued] == [True] * 3


def test_a_checkpoint_survives_being_cut_anywhere():
    call, path = partial(study.run, {"counted": counted}, SCENARIOS, 1, checkpoint="study.jsonl"), Path("study.jsonl")
    expected, content = call(), path.read_bytes()
    ends = [index + 1 for index, byte in enumerate(content) if byte == ord("\n")]
    for cut in [0, *(end - back for end in ends for back in (0, 1, 20))]:
        path.write_bytes(content[:cut])
        CALLS.clear()
        assert_same(call(), expected)
        assert_same(call(), expected)
        assert len(CALLS) == sum(end > cut for end in ends[1:])


def with_order(nb):
    return lambda data: Taps(nb).fit(data)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"prob": 0.5}, "prob"),
        ({"lags": 50}, "lags"),
        ({"key": "second try"}, "key"),
        ({"scenarios": study.Scenario(snr=3)}, "scenario 'study'"),
        ({"scenarios": study.Scenario(input=study.prbs)}, "scenario 'study'"),
        ({"estimators": {"a": Taps(6), "b": with_order(5)}}, "estimator 'a'"),
        ({"estimators": {"a": Taps(5), "b": with_order(6)}}, "estimator 'b'"),
        ({"estimators": {"a": Taps(5)}}, "estimator 'b'"),
    ],
)
def test_a_checkpoint_refuses_other_settings(change, named):
    settings = {"estimators": {"a": Taps(5), "b": with_order(5)}, "scenarios": study.Scenario(), "records": 1}
    study.run(**settings, checkpoint="study.jsonl")
    content = Path("study.jsonl").read_bytes()
    with pytest.raises(ValueError, match=f"other settings: {named}\\."):
        study.run(**settings | change, checkpoint="study.jsonl")
    assert Path("study.jsonl").read_bytes() == content


@pytest.mark.parametrize("content", ["u,y\n1,2\n", "notes", "[1]\n"])
def test_another_file_is_never_overwritten(content):
    Path("mine").write_text(content)
    with pytest.raises(ValueError, match="not the checkpoint"):
        study.run({"taps": Taps(5)}, SCENARIOS, checkpoint="mine")
    assert Path("mine").read_text() == content


def test_another_process_resumes_and_the_import_is_light(capsys):
    script = """
from bayes_sysid import study
def guess(data):
    print("called")
    return [sum(name in {"a", "b", "c", "d"} for name in "ab")]
study.run({"guess": guess}, study.Scenario(plant=study.EXAMPLE_PLANT), 1, checkpoint="study.jsonl")
"""
    exec(script, {"__name__": "__main__"})
    assert capsys.readouterr().out == "called\n"
    script += "import sys; print({'matplotlib', 'scipy.signal', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.fixture(scope="module", params=["threads", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
        return
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


def test_an_executor_gives_the_same_study(executor):
    call = partial(study.run, {"model": Taps(20), "closure": with_order(10)}, SCENARIOS, 4)
    assert_same(call(executor=executor, checkpoint="study.jsonl"), call())
    assert_same(call(checkpoint="study.jsonl"), call())


def test_an_executor_gives_the_same_fleet(executor):
    plants = {"b": study.example(seed=1), "short": study.example(5), 3: study.example(seed=2)}
    with pytest.warns(bs.ModelWarning, match="1 of 3 plants failed.*\n'short': DataError"):
        fleet = study.fit_fleet(Taps(20), plants, executor=executor)
    assert list(fleet) == ["b", 3]
    for name, result in fleet.items():
        assert_array_equal(result.mean, study.fit_fleet(Taps(20), {name: plants[name]})[name].mean)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: study.run([Taps(5)], SCENARIOS), "must be a dict"),
        (lambda: study.run({"taps": Taps}, SCENARIOS), "Pass an instance"),
        (lambda: study.run({"taps": 3}, SCENARIOS), "model or a function"),
        (lambda: study.run({"taps": Taps(5)}, SCENARIOS, prob=95), "prob"),
        (lambda: study.run({"taps": Taps(5)}, SCENARIOS, lags=1), "does not respond"),
        (lambda: study.run({"taps": Taps(5)}, SCENARIOS, executor=4), "get_executor"),
        (lambda: study.Scenario(snr=-3), "ratio of variances"),
        (lambda: study.Scenario(input="prbs"), "must be a function"),
        (lambda: study.Scenario(colour=study.Plant([1], [1, -1])), "not stable"),
        (lambda: study.random_plant(2, oversampling=1e4), "Raise max_radius"),
        (lambda: study.multisine(100, tones=60), "from 1 to 40"),
        (lambda: study.low_pass(100, band=1), "Nyquist"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def guess(data, size=1.0):
    return [0.0, size]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (guess, counted),
        (partial(guess, size=1), partial(guess, size=2)),
        (bs.FIR(nb=3), bs.FIR(nb=4)),
        [bs.FIR(nb=2, kernel=bs.kernels.Fixed(np.diag([1, size]))) for size in (1, 2)],
        [partial(bs.FIR(nb=2, noise=bs.noise.White(weights=np.full(200, size))).fit) for size in (1, 2)],
    ],
)
def test_a_checkpoint_tells_estimators_apart(first, second):
    call = partial(study.run, scenarios=study.Scenario(), records=1, checkpoint="study.jsonl")
    assert_frame_equal(call({"a": first}), call({"a": first}))
    with pytest.raises(ValueError, match="estimator 'a'"):
        call({"a": second})


def test_a_function_is_known_by_its_name_and_the_key(monkeypatch):
    call = partial(study.run, {"guess": guess}, SCENARIOS, 1, checkpoint="study.jsonl")
    expected = call(key={"version": 1})
    monkeypatch.setattr(guess, "__code__", (lambda data, size: [0.0]).__code__)
    assert_frame_equal(call(key={"version": 1}), expected)
    with pytest.raises(ValueError, match="other settings: key"):
        call(key={"version": 2})


FIRST_FORMAT = (
    """{"format": "bayes_sysid study 1", "settings": {"estimator 'fir'": "8d2fd7e40b60dd73", """
    """"estimator 'guess'": "4bf3f73ce5fa1e56", "lags": "ad57366865126e55", "prob": "22fa3ce4995af8d9", """
    """"scenario 'study'": "60e50bbc78a6a57b", "seed": "5feceb66ffc86f38"}}
{"coverage": NaN, "error": "", "estimator": "guess", "fit": 0.5018, "record": 0, "scenario": "study", "time": 3.1e-06}
{"coverage": 0.6, "error": "", "estimator": "fir", "fit": 0.9458, "record": 0, "scenario": "study", "time": 2.224}
"""
)


def test_a_checkpoint_of_the_first_format_resumes():
    Path("study.jsonl").write_text(FIRST_FORMAT)
    binary = partial(study.Scenario, plant=2, input=partial(study.prbs, hold=2))
    estimators = {"guess": guess, "fir": bs.FIR(nb=5)}
    call = partial(study.run, estimators=estimators, scenarios=binary(), records=1, checkpoint="study.jsonl")
    for change in ({"seed": 1}, {"scenarios": binary(snr=3)}, {"estimators": {"guess": guess}}):
        with pytest.raises(ValueError, match="other settings"):
            call(**change)
    with pytest.warns(UserWarning, match="taken to be unchanged: estimator 'fir', estimator 'guess'"):
        assert list(call()["fit"]) == [0.5018, 0.9458]
    assert list(call(records=2)["time"][:2]) == [3.1e-06, 2.224]
    with pytest.raises(ValueError, match="estimator 'fir'"):
        call(estimators=estimators | {"fir": bs.FIR(nb=6)})


def test_noise_is_no_copy_of_an_input_with_its_seed():
    u = study.white(2000)
    noise = study.add_noise(u, 1) - u
    assert np.abs(np.correlate(noise, u[5:-5]) / 2000).max() < 0.1
