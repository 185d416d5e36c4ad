"""Writes the stored file of the present format version: ``python tests/formats/make.py``.

Run it once for each new version, and put the figures that it prints into tests/test_storage.py.
Files of released versions are never rewritten: they show that old results still load.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

import bayes_sysid as bs
from bayes_sysid.posterior.contents import Realised, Table
from bayes_sysid.storage import FORMAT_VERSION
from bayes_sysid.support.lazy import Lazy


def thinned(post, draws):
    """The posterior with its first few draws only."""
    contents, rows = post.contents, np.arange(draws)
    systems, variables = contents.realised.value
    kept = Realised(systems.take(rows), {name: Table(t.values[rows], t.coords) for name, t in variables.items()})
    pointwise = Lazy.of(contents.pointwise.value[rows])
    return bs.Posterior(replace(contents, realised=Lazy.of(kept), pointwise=pointwise, draws=draws))


def figures(post):
    step, prediction = post.step(8), post.predict(post.data)
    found = (post.log_evidence, post.gain().median, step.mean[-1], step.std[-1], prediction.mean[-1])
    return [float(value) for value in found]


if __name__ == "__main__":
    small = thinned(bs.FIR(nb=20, nk=2).fit(bs.study.example(120)[20:]), 40)
    print(figures(bs.load(small.save(Path(__file__).with_name(f"version{FORMAT_VERSION}.nc")))))
