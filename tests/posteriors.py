"""One posterior of each kind, fitted once for the tests of storage and reports."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import signal

import bayes_sysid as bs

INPUTS = ["cost $a$ (k$/h)", '_<b>"Поток"</b>']
OUTPUTS = ["温度 (°C)", "p/p0 & 'x'"]
TRAIN, TEST = bs.study.example(200).split(0.7)


def awkward(seed):
    """Two inputs and two outputs with awkward names, a missing sample, a settled past and a history."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(110, 2))
    y = signal.lfilter([0, 1], [1, -0.6], u @ [[1, -2], [0.5, 1]], axis=0) + 0.1 * rng.normal(size=u.shape)
    y[50, 0] = np.nan
    data = bs.Data(u=pd.DataFrame(u, columns=INPUTS), y=pd.DataFrame(y, columns=OUTPUTS), dt=2, u_before=0)
    data.notes = ("<i>rig</i>.csv: a sample was dropped.",)
    return data[10:]


def _unstable():
    u, e = np.random.default_rng(0).normal(size=(2, 80))
    data = bs.Data(u=u, y=signal.lfilter([0, 1], [1, -1.08], u + 0.1 * e), u_before=0)
    return bs.ARX(na=1, nb=1, nk=1).fit(data, method="pem")


def _sampled():
    """What `sample` adds to a posterior, without the wait for its compiler."""
    contents = bs.OE(nb=2, nf=2, nk=2).fit(TRAIN).contents
    diagnostics = {"divergences": 0.0, "r_hat": 1.002, "ess_bulk": 812.4, "ess_tail": 903.1}
    info = replace(contents.info, method="nuts", chains=2, diagnostics=diagnostics, settings={"random_seed": 0})
    depth = np.random.default_rng(0).integers(1, 5, (2, 1000), np.uint64)
    stats = {"diverging": np.zeros((2, 1000), bool), "depth": depth, "energy": depth / 3}
    return bs.Posterior(replace(contents, info=info, sample_stats=stats))


_FITS = {
    "fir": lambda: bs.FIR(nb=25).fit(TRAIN),
    "pem": lambda: bs.OE(nb=2, nf=2, nk=2, noise=bs.noise.StudentT()).fit(TRAIN, method="pem"),
    "several": lambda: bs.OE(nb=1, nf=1, nk=1, offset="each").fit([awkward(0), awkward(1)], method="pem"),
    "series": lambda: bs.AR(na=3).fit(bs.Data(y=TRAIN.y)),
    "states": lambda: bs.StateSpace(order=2).fit(TRAIN, method="pem"),
    "unstable": _unstable,
    "average": lambda: bs.identify(TRAIN, progressbar=False),
    "sampled": _sampled,
}
KINDS = list(_FITS)


@cache
def fitted(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.ModelWarning)
        return _FITS[kind]()
