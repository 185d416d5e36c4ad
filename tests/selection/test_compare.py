"""Ranking fitted models."""

import pytest

import bayes_sysid as bs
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
