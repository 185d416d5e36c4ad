"""Logged signals against time."""

from matplotlib.figure import Figure

from bayes_sysid.plots.canvas import INPUT, MEASURED, grid, label, visible
from bayes_sysid.support.types import Array


def plot_signals(
    time: Array, outputs: list[tuple[str, Array]], inputs: list[tuple[str, Array]], time_unit: str
) -> Figure:
    figure, axes = grid(len(outputs) + len(inputs), height=1.7, sharex=True)
    for row, (name, values) in enumerate(outputs + inputs):
        shown, is_input = visible(values), row >= len(outputs)
        colour, style = (INPUT, "steps-post") if is_input else (MEASURED, "default")
        axes[row, 0].plot(time[shown], values[shown], color=colour, drawstyle=style, linewidth=0.9)
        label(axes[row, 0], f"time ({time_unit})" if row == len(axes) - 1 else "", name)
    return figure
