"""Validation that tells a shifted level from wrong dynamics."""

import numpy as np
import pytest
from scipy import signal

from tests.drawn import branch, named, posterior, transfer

B, F = [0, 0.4], [1, -0.8]
SAMPLES = 400
RNG = np.random.default_rng(0)
U = np.repeat(RNG.normal(size=SAMPLES // 5), 5)
NOISE = 0.1 * RNG.normal(size=SAMPLES)
Y = signal.lfilter(B, F, U) + NOISE


def model(**noise):
    return transfer(branch(B[1:], F, spread=0.002), **noise)


def kinds(result):
    return {note.kind for note in result.notes}


def test_a_right_model_has_no_shift():
    result = posterior(model()).validate(named(U, Y))
    assert result.passed and not result.notes
    assert (result.level_shift, result.fit_without_shift) == (0, result.simulation_fit)


@pytest.mark.parametrize("start", ["settled", "unknown", "history"])
def test_an_offset_is_named_and_the_dynamics_are_not_blamed(start):
    first = 100 * (start == "history")
    post, past = posterior(model()), {"u_before": 0} if start == "settled" else {}
    result = post.validate(named(U, Y + 3 * (np.arange(SAMPLES) >= first), **past)[first:])
    assert kinds(result) == {"level_shift"} and result.level_shift == pytest.approx(3, abs=0.02)
    assert result.simulation_fit < 0 and not result.passed and f"by +{result.level_shift:.3g} m" in result.verdict
    assert result.fit_without_shift == pytest.approx(100 * (1 - NOISE[first:].std() / Y[first:].std()), abs=0.5)


@pytest.mark.parametrize("time", [40, 200, 370])
def test_a_change_of_load_within_the_record_is_a_shift(time):
    y = np.where(np.arange(SAMPLES) % 17 == 3, np.nan, Y + 2 * (np.arange(SAMPLES) >= time))
    result = posterior(model()).validate(named(U, y))
    assert kinds(result) == {"level_shift"} and result.level_shift == pytest.approx(2, abs=0.06)
    assert result.fit_without_shift > 85


def test_the_initial_state_of_a_slow_plant_hides_no_offset():
    slow = [0.03], [1, -0.99]
    y = signal.lfilter([0, *slow[0]], slow[1], U) + NOISE / 10
    result = posterior(transfer(branch(*slow), std=0.01)).validate(named(U, y + 1))
    assert kinds(result) == {"level_shift"} and result.level_shift == pytest.approx(1, abs=0.05)


def test_each_output_and_record_has_its_own_shift():
    records = [named(U[part], np.c_[Y, Y + shift][part]) for part, shift in ((np.s_[:200], 1), (np.s_[200:], -2))]
    result = posterior(model(), model()).validate(records)
    np.testing.assert_allclose(result.level_shift, [0, -2], atol=0.02)
    assert [note.text.partition(" by")[0] for note in result.notes] == ["Heat: The level has shifted"]


def test_wrong_dynamics_are_blamed_with_or_without_a_shift():
    other = signal.lfilter([0, 0, 0, 0.4], F, U) + NOISE
    alone, shifted = (kinds(posterior(model()).validate(named(U, other + shift))) for shift in (0, 5))
    assert "missed_response" in alone and shifted == alone | {"level_shift"} != alone


def test_a_wrong_gain_in_a_step_test_is_no_shift():
    u = 1.0 * (np.arange(SAMPLES) >= 30)
    result = posterior(model()).validate(named(u, 2 * signal.lfilter(B, F, u) + NOISE, u_before=0))
    assert not result.passed and result.level_shift == 0 and "level_shift" not in kinds(result)


def test_a_wander_is_named_under_drifting_noise():
    walk = 3 * NOISE.cumsum()
    post = posterior(model(d=[1, -1], std=0.3))
    result = post.validate(named(U, Y - NOISE + walk, u_before=0))
    assert kinds(result) == {"level_shift"} and result.passed and "shifted slowly" in result.verdict
    assert result.level_shift == pytest.approx(walk.mean(), abs=0.02)
    assert result.fit_without_shift > result.simulation_fit + 30
    assert "missed_response" in kinds(post.validate(named(U, 2 * (Y - NOISE) + walk, u_before=0)))
