"""Poles and zeros in the z-plane."""

from typing import Any

import numpy as np

from bayes_sysid.plots.canvas import INPUT, MEASURED, MODEL, grid, label
from bayes_sysid.support.types import Array

_MARGIN = 1.15  # the edge of a panel, over the modulus of its far roots


def plot_roots(clouds: list[tuple[str, Array]], rows: int, kind: str, ax: Any) -> Any:
    _, axes = grid(rows, len(clouds) // rows, ax, height=3.8)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    marker, colour = ("x", MODEL) if kind == "poles" else ("o", INPUT)
    for panel, (title, roots) in zip(axes.flat, clouds, strict=True):
        panel.plot(circle.real, circle.imag, color=MEASURED, linewidth=0.8)
        panel.plot(roots.real.ravel(), roots.imag.ravel(), marker, color=colour, markersize=3, alpha=0.2, label=kind)
        earlier = panel.get_xlim()[1] if len(panel.lines) > 2 else 0.0  # another model is on these axes
        edge = max(_MARGIN * np.nanquantile(np.append(np.abs(roots), 1.0), 0.9), _MARGIN, earlier)
        panel.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal")
        label(panel, "real part", "imaginary part", title)
    legend = axes[0, 0].legend(fontsize="small", loc="upper left", markerscale=1.6, handlelength=1, borderaxespad=0.2)
    for handle in filter(None, legend.legend_handles):
        handle.set_alpha(1)
    return axes.item() if axes.size == 1 else axes.squeeze()
