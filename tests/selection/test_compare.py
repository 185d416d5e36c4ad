"""Ranking fitted models."""

import numpy as np
import pytest
from scipy import special, stats

import bayes_sysid as bs
from tests.drawn import branch, posterior, transfer
from tests.plants import F, record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")


def test_compare_ranks_by_evidence_or_refuses():
    train, test = record(samples=500, d=F).split(0.7)
    models = {"oe": bs.OE(nb=2, nf=2, nk=1), "fir": bs.FIR(nk=1), "arx": bs.ARX(na=2, nb=2, nk=1)}
    table = bs.compare({name: model.fit(train) for name, model in models.items()}, test)
    assert table.index[0] == "arx" and table["probability"].iloc[0] > 0.99 and table["log_score"].idxmax() == "arx"
    points = {name: model.fit(train, "pem") for name, model in models.items()}
    assert bs.compare(points, criterion="bic").index[0] == bs.compare(points, test).index[0] == "arx"
    with pytest.raises(ValueError, match="Pass test="):
        bs.compare(points)
    with pytest.raises(bs.DataError, match="different data"):
        bs.compare({"one": points["arx"], "other": models["arx"].fit(test)})


def with_evidence(log_evidence, settings=None, **diagnostics):
    return posterior(transfer(branch([1])), log_evidence=log_evidence, diagnostics=diagnostics, settings=settings or {})


def test_models_within_the_error_of_their_evidence_share_a_rank():
    posts = {"a": with_evidence(10, evidence_error=3.0), "b": with_evidence(6, effective_points=100.0)}
    table = bs.compare(posts | {"c": with_evidence(-40), "d": with_evidence(-40.1)})
    assert table["evidence_error"].tolist() == [3, 0.1, 0, 0] and table["rank"].tolist() == [1, 1, 3, 4]
    expected = stats.norm(4, np.hypot(3, 0.1)).expect(special.expit)
    assert table["probability"].tolist() == pytest.approx([expected, 1 - expected, 0, 0], abs=0.005)


def test_evidence_of_different_readings_is_not_ranked():
    posts = {"plain": with_evidence(10), "held": with_evidence(0, {"inexact_samples": 12})}
    with pytest.raises(ValueError, match="held or clipped") as caught:
        bs.compare(posts)
    assert caught.value.args[0].kind == "no_ranking"
    table = bs.compare(posts, posts["plain"].data)
    assert table.attrs["criterion"] == "log_score" and "probability" not in table
