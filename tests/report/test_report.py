"""The HTML page."""

import base64
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from bs4 import BeautifulSoup

import bayes_sysid as bs
from bayes_sysid.plots.bands import Band, plot_bands
from bayes_sysid.report import figures, wording
from tests.drawn import branch, posterior, transfer
from tests.plants import record
from tests.posteriors import INPUTS, KINDS, OUTPUTS, TEST, TRAIN, fitted


def page_of(post, *test, **options):
    return BeautifulSoup(post.report("page.html", *test, **options).read_text(encoding="utf-8"), "html.parser")


@cache
def page(kind):
    return page_of(fitted(kind))


def words(element):
    return " ".join(element.get_text().split())


def rows(element):
    return {cells[0]: cells[1:] for row in element.select("tbody tr") if (cells := [words(c) for c in row("td")])}


def plot_texts(soup):
    drawings = (ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2])) for image in soup("img"))
    return {text.text for drawing in drawings for text in drawing.iter("{http://www.w3.org/2000/svg}text")}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_posterior_gets_a_whole_self_contained_page(kind):
    soup = page(kind)
    sections = {"verdict", "data", "responses", "validation", "models", "diagnostics", "settings"}
    assert {section["id"] for section in soup("section")} == sections | (
        {"characteristics"} if kind != "series" else set()
    )
    assert not soup(["script", "link", "iframe", "a"]) and "url(" not in soup.style.string
    assert all(image["src"].startswith("data:") and image["alt"] for image in soup("img"))
    assert len(soup("img")) >= 4
    assert not {"nan", "inf", "None"} & {words(cell) for cell in soup("td")}
    assert "on the data that it was fitted to" in words(soup.find(id="verdict"))


def test_the_page_gives_the_posteriors_own_figures_and_leaves_matplotlib_alone(tmp_path):
    post, compared = fitted("fir"), bs.compare({"fir": fitted("fir"), "<pem>": fitted("pem")}, test=TEST)
    with matplotlib.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        before, own = dict(matplotlib.rcParams), plt.figure()
        soup = page_of(
            post, TEST, prob=0.8, simultaneous=True, title="A & B", compared=compared, source=tmp_path / "a.csv"
        )
        assert (dict(matplotlib.rcParams), plt.get_fignums()) == (before, [own.number])
    shown = rows(soup.find(id="characteristics"))
    for name, row in post.characteristics(0.8).iterrows():
        median, interval, unit = shown[name.capitalize()]
        ends = interval.split(" to ")
        assert [float(median), float(ends[0]), float(ends[-1])] == pytest.approx(list(row[:3]), rel=0.006)
        assert unit == row["unit"]
    scores = [float(cells[0].replace("−", "-")) for cells in rows(soup.find(id="validation")).values()]
    assert scores == pytest.approx(list(post.validate(TEST).to_dataframe().iloc[0]), rel=0.006)
    assert list(rows(soup.find(id="models"))) == list(compared.index)
    assert "data that it was not fitted to" in words(soup.find(id="verdict"))
    assert "80% simultaneous band" in plot_texts(soup)
    assert soup.title.string == "A & B"
    assert "a.csv" in words(soup.header) and str(tmp_path) not in str(soup)


def test_names_stay_text_in_the_page_and_in_the_plots():
    soup = page("several")
    assert not soup(["b", "i"])
    assert all(name in words(soup.find(id="settings")) for name in INPUTS + OUTPUTS)
    assert "<i>rig</i>.csv" in words(soup.find(id="data"))
    assert set(INPUTS + OUTPUTS) <= plot_texts(soup)


def test_each_pair_of_signals_has_its_own_gain():
    gains = [rows(table)["Gain"][0].replace("−", "-") for table in page("several").select("#characteristics table")]
    assert list(map(float, gains)) == pytest.approx([2.5, 1.25, -5, 2.5], abs=0.15)


def test_an_unstable_model_is_not_said_to_settle():
    soup = page("unstable")
    assert "not seen to settle" in words(soup.find(id="verdict")) and "unstable" in words(soup.find(id="verdict"))
    shown = rows(soup.find(id="characteristics"))
    assert [shown[name][0] for name in ("Rise time", "Settling time", "Overshoot")] == ["∞"] * 3


def test_sampler_diagnostics_and_candidates_are_listed():
    assert {"Divergences", "Largest R-hat"} <= set(rows(page("sampled").find(id="diagnostics")))
    assert "random_seed=0" in words(page("sampled").find(id="settings"))
    assert next(iter(rows(page("average").find(id="models")))) == fitted("average").candidates["description"][0]


def test_fitted_samples_are_recognised_in_a_test_record():
    assert wording.share_samples(TRAIN, bs.study.example(200)) and wording.share_samples(TRAIN, TRAIN[100:])
    assert not wording.share_samples(TRAIN, TEST) and not wording.share_samples(TRAIN, bs.study.example(200, seed=1))


def test_a_refused_report_leaves_the_old_one():
    Path("page.html").write_text("old")
    with pytest.raises(ValueError, match="prob must lie"):
        fitted("pem").report("page.html", prob=95)
    with pytest.raises(bs.DataError, match="dt="):
        fitted("pem").report("page.html", bs.Data(u=TEST.u, y=TEST.y, dt=3))
    with pytest.raises(TypeError, match=r"bs\.compare"):
        fitted("pem").report("page.html", compared={"a": fitted("pem")})
    assert (os.listdir(), Path("page.html").read_text()) == (["page.html"], "old")


def test_a_band_that_explodes_does_not_flatten_its_median():
    x = np.arange(100.0)
    middle = 1 - 0.9**x
    panel = plot_bands(
        x, [Band(middle, middle - 0.01, middle + 1e-3 * 1.2**x, "", "")], 1, "", "", ("linear",) * 2, None
    )
    assert 1 < panel.get_ylim()[1] < 4


def test_fitted_samples_are_recognised_in_a_record_of_their_own():
    assert wording.share_samples(TRAIN, bs.Data(u=TRAIN.u[40:], y=TRAIN.y[40:]))
    assert not wording.share_samples(TRAIN, bs.Data(u=TEST.u, y=TEST.y))


@pytest.mark.parametrize(
    ("b", "f", "delay", "constant"),
    [
        ([0] * 11 + [0.2], [1, -np.exp(-0.2)], 10, 5),
        ([0, 0.286, -0.278], [1, -1.5867, 0.5945], 0, 50),
        ([0, 0.2], [1, -1.7, 0.9604], 0, 49.5),
    ],
    ids=["late lag", "fast and slow", "resonant"],
)
def test_delay_and_time_constant_are_the_plants(b, f, delay, constant):
    model = bs.FIR(nb=60, nk=1) if delay > 1 else bs.OE(nb=2, nf=2, nk=1)
    table = model.fit(record(samples=1000, b=b, f=f, std=0.001)).characteristics()["median"]
    assert table["delay"] == delay and table["time constant"] == pytest.approx(constant, rel=0.05)


def test_reports_in_two_threads_leave_the_settings_as_they_were(monkeypatch):
    post = fitted("pem")
    inside = {"first": threading.Event(), "second": threading.Event()}
    first_has_left = threading.Event()

    def overlap(*arguments, **options):
        """Let the second report enter after the first and leave after it, if it can."""
        if not inside["first"].is_set():
            inside["first"].set()
            inside["second"].wait(1)
        else:
            inside["second"].set()
            first_has_left.wait(60)
        raise InterruptedError

    monkeypatch.setattr(figures, "signals", overlap)
    with matplotlib.rc_context({"font.size": 21}), ThreadPoolExecutor(2) as pool:
        first = pool.submit(post.report, "first.html")
        assert inside["first"].wait(60)
        second = pool.submit(post.report, "second.html")
        assert isinstance(first.exception(), InterruptedError)
        first_has_left.set()
        assert isinstance(second.exception(), InterruptedError)
        assert matplotlib.rcParams["font.size"] == 21
        assert not any("Glyph" in str(entry) for entry in warnings.filters)


def test_a_validation_holds_its_findings_as_notes():
    assert fitted("pem").validate(TEST).notes == []
    with pytest.warns(bs.ModelWarning):
        validation = bs.FIR(nb=2, nk=2).fit(TRAIN, "pem").validate(TEST)
    assert {"missed_response", "coloured"} <= {note.kind for note in validation.notes}
    assert validation.verdict.endswith(" ".join(validation.notes)) and not validation.passed


@pytest.mark.parametrize("kind", ["rough", "r_hat", "divergences"])
def test_a_rough_posterior_is_not_said_to_pass(kind):
    contents = fitted("sampled").contents
    post = bs.Posterior(replace(contents, info=replace(contents.info, notes=[bs.Note(kind, "The chains disagree.")])))
    verdict = words(page_of(post, TEST).select_one("#verdict .box"))
    assert post.validate(TEST).passed and "passes" not in verdict
    assert "has not converged" in verdict and "The chains disagree." in verdict


def test_the_page_tells_of_an_integrator():
    soup = page_of(posterior(transfer(branch([0.04], [1, -0.8], 4)).summed([True])))
    verdict, shown = words(soup.find(id="verdict")), rows(soup.find(id="characteristics"))
    assert "slope of Level by 0.1 m per s" in verdict and "Found: white noise, an integrator (100%)." in verdict
    assert shown["Gain"] == ["0.1", "0.1", "m / % per s (slope)"] and shown["Delay"][0] == "6"


def test_the_page_gives_one_dead_time():
    assert "\n  nk " in fitted("fir").summary() and "\n  nk " not in page("fir").pre.string
