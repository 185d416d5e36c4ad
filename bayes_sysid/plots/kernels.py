"""A kernel's matrix beside responses drawn from it."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_sysid.plots.canvas import grid, label
from bayes_sysid.support.types import Array


def plot_kernel(matrix: Array, draws: Array, title: str, ax: Any) -> tuple[Axes, Axes]:
    figure, ((heat_map, responses),) = grid(1, 2, ax)
    largest = np.abs(matrix).max()
    edge = len(matrix) + 0.5
    image = heat_map.imshow(matrix, cmap="RdBu_r", vmin=-largest, vmax=largest, extent=(0.5, edge, edge, 0.5))
    figure.colorbar(image, ax=heat_map, label="K(k, j)", shrink=0.8)
    label(heat_map, "j (samples)", "k (samples)", textwrap.fill(title, 40))
    heat_map.grid(False)
    responses.plot(np.arange(1, len(matrix) + 1), draws.T, linewidth=1)
    label(responses, "k (samples)", "g(k)", "Draws from the prior")
    return heat_map, responses
