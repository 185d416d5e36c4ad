"""Posteriors that are built by hand from draws, so that the truth about them is known."""

import numpy as np
import pandas as pd

import bayes_sysid as bs
from bayes_sysid.posterior.contents import Contents, FitInfo, Realised
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.posterior.systems.transfer import Branch, Transfer
from bayes_sysid.support import Lazy

DRAWS = 200
DT = 2.0


def rows(values, count):
    return np.array(np.broadcast_to(values, (count, np.shape(values)[-1])), float)


def branch(b, f=(1,), delay=1, source=0, count=DRAWS, spread=0.0, knots=None):
    """With a gain that varies from draw to draw by the share `spread`."""
    numerator = rows(b, count) * (1 + spread * np.random.default_rng(0).normal(size=(count, 1)))
    knots = np.arange(numerator.shape[1]) if knots is None else np.array(knots)
    return Branch(source, knots, np.full(count, delay), numerator, rows(f, count))


def transfer(*branches, constant=0.0, c=(1,), d=(1,), std=0.1, nu=np.inf, u=0.0, y=0.0):
    """About the origins `u` and `y`."""
    count, inputs = len(branches[0].delay), 1 + max(each.input for each in branches)
    noise = {"a": rows([1], count), "c": rows(c, count), "d": rows(d, count), "noise_std": np.full(count, std)}
    origins = {"input_origin": np.full(inputs, u), "output_origin": y, "output_scale": 1.0}
    each = {"constant": np.full(count, constant), "nu": np.full(count, nu)}
    return Transfer(input_scale=np.ones(inputs), free_level=False, branches=branches, **noise, **origins, **each)


def named(u, y, **options):
    def frame(values, names):
        values = np.asarray(values)
        return pd.Series(values, name=names[0]) if values.ndim == 1 else pd.DataFrame(values, columns=names)

    inputs, outputs = frame(u, ["Valve (%)", "Steam (t)"]), frame(y, ["Level (m)", "Heat (K)"])
    return bs.Data(u=inputs, y=outputs, dt=DT, time_unit="s", **options)


def posterior(*outputs, data=None, method="bayes", **info):
    """With one ensemble for each output."""
    if data is None:
        rng = np.random.default_rng(0)
        data = named(*(rng.normal(size=(60, n)).squeeze() for n in (len(outputs[0].input_origin), len(outputs))))
    systems = SystemDraws([Component(own, np.arange(len(own)), np.array([i])) for i, own in enumerate(outputs)])
    realised = Lazy.of(Realised(systems, {}))
    return bs.Posterior(Contents([data], FitInfo(method, **info), realised, model="By hand", draws=systems.size))
