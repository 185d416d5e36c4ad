"""A pytest plugin: every test and docstring example runs in an empty folder, with `bs` and `np` at hand."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayes_sysid as bs
from bayes_sysid.support.threads import one_blas_thread

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _workspace(doctest_namespace: dict[str, Any], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    doctest_namespace.update(bs=bs, np=np)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayes_sysid.selection.weighing.SURVIVED", ())  # so that a candidate's crash fails the test
    with one_blas_thread():  # the workers share few cores, and the dense references are small
        yield
    plt.close("all")
