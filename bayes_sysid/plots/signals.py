"""Logged signals against time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_sysid.plots.canvas import INPUT, MEASURED, grid, label, visible
from bayes_sysid.support.types import Array


def plot_signals(
    time: Array, outputs: list[tuple[str, Array]], inputs: list[tuple[str, Array]], time_label: str, ax: Any = None
) -> Figure:
    figure, axes = grid(len(outputs) + len(inputs), 1, ax, height=1.7, sharex=True)
    for row, (name, values) in enumerate(outputs + inputs):
        shown = visible(values)
        colour, style = (MEASURED, "default") if row < len(outputs) else (INPUT, "steps-post")
        marker = "." if np.isnan(values).mean() > 0.05 else ""  # a sample between two gaps has no line
        axes[row, 0].plot(time[shown], values[shown], color=colour, drawstyle=style, lw=0.9, marker=marker, ms=2)
        axes[row, 0].margins(x=0)
        label(axes[row, 0], time_label if row == len(axes) - 1 else "", name)
    return figure
