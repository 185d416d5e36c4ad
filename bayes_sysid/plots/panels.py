"""The plots that have no band: signals, residual correlations, roots, kernels and boxes of scores."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_sysid.plots.canvas import ALERT, INPUT, MEASURED, MODEL, grid, label, literal, visible
from bayes_sysid.support import Array

_MARGIN = 1.15  # the edge of a panel, over the modulus of its far roots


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


def plot_validation(
    draw_simulation: Callable[[list[Axes]], Any], auto: Sequence[Any], cross: Sequence[Any], inputs: Sequence[str]
) -> Figure:
    """`auto` and `cross` hold objects with `lags`, `values` and `bound`, for each output and each input."""
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(7.5, 5.2 * len(auto)), layout="constrained")
    cells = figure.add_gridspec(2 * len(auto), 2 if inputs else 1)
    draw_simulation([figure.add_subplot(cells[2 * row, :]) for row in range(len(auto))])
    for row, (own, with_inputs) in enumerate(zip(auto, cross, strict=True)):
        plot_correlations(figure.add_subplot(cells[2 * row + 1, 0]), [own], [])
        if inputs:
            plot_correlations(figure.add_subplot(cells[2 * row + 1, 1]), with_inputs, inputs)
    return figure


def plot_correlations(panel: Axes, tests: Sequence[Any], names: Sequence[str], subject: str = "Residuals") -> None:
    """With the inputs of those names or, without names, with the residuals' own past."""
    chance = panel.axhspan(-tests[0].bound, tests[0].bound, color=MEASURED, alpha=0.12, linewidth=0)
    lines = [panel.plot(test.lags, test.values, ".-", linewidth=0.8)[0] for test in tests]
    named = dict(zip(lines, map(literal, names), strict=False)) if len(tests) > 1 else {}
    panel.legend([chance, *named], ["chance (99%)", *named.values()], fontsize="small")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.axhline(0, color=MEASURED, linewidth=0.6)
    edge = max(1.8 * tests[0].bound, *(1.25 * abs(test.values).max() for test in tests))
    panel.set_ylim(-edge, edge)
    label(panel, "lag (samples)", "correlation", f"{subject} with {'past inputs' if names else 'their own past'}")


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


class Box(NamedTuple):
    values: Array
    failures: int


def plot_boxes(
    panels: dict[str, dict[str, Box]], quantity: str, floor: float | None, logarithmic: bool, ax: Any = None
) -> Figure:
    """Horizontal boxes, so that long names stay legible. Each name has the same row in every panel."""
    names = list(dict.fromkeys(name for boxes in panels.values() for name in boxes))
    columns = len(panels) if ax is not None else min(len(panels), 2)
    figure, axes = grid(-(-len(panels) // columns), columns, ax, height=1.0 + 0.36 * len(names), sharex=True)
    values = np.concatenate([box.values for boxes in panels.values() for box in boxes.values()])
    floor = floor if floor is not None and (values < floor).any() else None
    for index, (title, boxes) in enumerate(panels.items()):
        panel = axes.flat[index]
        if logarithmic and values.size:
            panel.set_xscale("log")
        for name, box in boxes.items():
            _draw_box(panel, names.index(name), box, floor)
        panel.set_yticks(range(len(names)), [literal(name) for name in names])
        panel.set_ylim(len(names) - 0.5, -0.7)
        panel.tick_params(labelleft=ax is not None or index % columns == 0, labelbottom=True)
        label(panel, quantity if index + columns >= len(panels) else "", title=title if len(panels) > 1 else "")
        panel.grid(False, axis="y")
        if floor is not None:
            panel.set_xlim(floor, floor + 1.03 * (max(values.max() - floor, 0) or 1))
    for unused in axes.flat[len(panels) :]:
        unused.remove()
    return figure


def _draw_box(ax: Axes, row: int, box: Box, floor: float | None) -> None:
    if box.values.size:
        ax.boxplot(
            box.values,
            positions=[row],
            widths=0.42,
            orientation="horizontal",
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": (MODEL, 0.25), "edgecolor": MODEL},
            medianprops={"color": MEASURED, "linewidth": 1.6},
            whiskerprops={"color": MODEL},
            capprops={"color": MODEL},
            flierprops={"marker": ".", "markeredgecolor": "none", "markerfacecolor": MODEL},
        )
    notes = [f"{box.failures} failed"] if box.failures else []
    if floor is not None and (below := np.sum(box.values < floor)):
        notes.append(f"{below} below {floor:g}")
    if notes or not box.values.size:
        height = row - 0.38 if box.values.size else row  # above the box
        style: dict[str, Any] = {"color": ALERT if notes else MEASURED, "fontsize": "x-small", "va": "center"}
        ax.text(0.01, height, ", ".join(notes) or "no values", transform=ax.get_yaxis_transform(), **style)
