"""Poles and zeros with their uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from bayes_sysid.posterior.response import Layout
from bayes_sysid.posterior.spread import levels
from bayes_sysid.support import Array, pd, printable, xr


def _match(roots: Array) -> None:
    """Reorder (draws, roots) in place, so that a root keeps its column where another has nearly its modulus."""
    complete = roots[~np.isnan(roots).any(axis=1)]
    if 2 * len(complete) <= len(roots):  # the draws differ in order, so no root has a counterpart in all of them
        return
    moduli = np.abs(complete)
    typical = complete[np.abs(moduli - np.median(moduli, axis=0)).sum(axis=1).argmin()]
    for own in roots:
        costs = np.nan_to_num(np.abs(typical[:, None] - own) ** 2, nan=1e6)
        own[:] = own[scipy.optimize.linear_sum_assignment(costs)[1]]


class Roots:
    """Poles or zeros in the z-plane, without those at the origin.

    Attributes
    ----------
    draws : DataArray, dims (draw, root[, output, input])
        Complex, each matched to the nearest root of a typical draw, whose moduli fall.
        NaN where a draw has fewer roots than others.

    Examples
    --------
    >>> poles = bs.OE(nb=2, nf=2, nk=2).fit(bs.study.example()).poles()
    >>> poles.to_dataframe()["modulus"].round(1).tolist()
    [0.8, 0.8]
    >>> ax = poles.plot()
    """

    def __init__(self, layout: Layout, roots: Array) -> None:
        order = np.lexsort((-roots.imag, -np.abs(roots).round(12)), axis=-1)
        self._roots = np.take_along_axis(roots, order, axis=-1)[..., : (~np.isnan(roots)).sum(axis=-1).max()]
        for pair in np.ndindex(self._roots.shape[1:-1]):
            _match(self._roots[:, *pair])
        self._layout = replace(layout, axis="root", values=np.arange(self._roots.shape[-1]))
        self.draws = self._layout.labelled(self._roots, draws=True)

    def to_dataframe(self, prob: float = 0.95) -> "pd.DataFrame":
        """For each root, the median and interval of its modulus and of its angle in radians per sample."""
        table = {}
        low, middle, high = levels(prob)
        for name, values in (("modulus", abs(self.draws)), ("angle", xr.apply_ufunc(np.angle, self.draws))):
            for key, level in ((name, middle), (f"{name}_lower", low), (f"{name}_upper", high)):
                table[key] = values.quantile(level, "draw").drop_vars("quantile") if values.size else values.sum("draw")
        return xr.Dataset(table).to_dataframe()

    def plot(self, ax: Any = None) -> Any:
        """Draw the roots of 300 draws with the unit circle. Returns the axes, or the only one."""
        from bayes_sysid.plots.panels import plot_roots

        clouds = [(title, np.moveaxis(self._roots[:300], 0, -2)[at]) for at, title, _ in self._layout.panels()]
        return plot_roots(clouds, self._layout.shape[0], self._layout.name, ax)

    def __repr__(self) -> str:
        table = self.to_dataframe().to_string(float_format="{:.4g}".format) if self.draws.size else "none"
        return printable(f"{self._layout.name}\n{table}")
